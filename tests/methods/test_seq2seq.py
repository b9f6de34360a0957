"""What a trained generator does with text."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import raytst
from raytst.methods.base import Segment
from raytst.methods.generative import search
from raytst.methods.generative.ranking import Draft, ranked
from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.text.edits import apply_edits
from raytst.text.tokens import tokenize
from tests.toy_pairs import PAIRS

SIDES = {"pairs": "rude,polite", "to": "polite"}
SOURCES, WANTED = zip(*[each for each in PAIRS if "X1" not in each[0]][:40], strict=True)


@pytest.fixture(scope="module")
def rewriter(generator):
    return raytst.load(generator, device="cpu")


def texts(rewriter, sources=SOURCES, to="polite", **options):
    return tuple(rewrite.text for rewrite in rewriter.transfer(sources, to, **options))


def test_it_learns_its_pairs_and_scores_them_on_dev(rewriter):
    assert texts(rewriter) == WANTED
    assert texts(rewriter, SOURCES[:1]) == WANTED[:1]
    assert rewriter.info["dev"]["ref_bleu"] > 95


def test_torch_and_ctranslate2_agree(generator, rewriter, monkeypatch):
    monkeypatch.setattr(search, "CONVERTIBLE", ())
    monkeypatch.setenv("RAYTST_CACHE", str(generator / "unused"))
    plain = raytst.load(generator, device="cpu")
    assert plain.transfer(SOURCES, "polite") == rewriter.transfer(SOURCES, "polite")
    assert isinstance(rewriter._engine.model.search, search.Int8Search)
    assert isinstance(plain._engine.model.search, search.TorchSearch)


def test_a_model_with_one_target_need_not_be_told_it(rewriter, models):
    assert rewriter.transfer(SOURCES[0]) == rewriter.transfer(SOURCES[0], "polite")
    with pytest.raises(raytst.UserError, match="one of 'negative', 'positive'"):
        raytst.load(models("samlm")).transfer("It is.")


def test_one_failed_sentence_fails_the_text_and_is_named(rewriter):
    source = "The soup was lousy. My bed was gross. The room was awful. The salad was dumb."
    (result,) = rewriter.transfer(source, keep="awful")
    assert (result.status, result.text.count("was awful")) == ("failed", 1)
    assert result.failures == [raytst.Failure("The room was awful.", "style")]
    assert result.score > 0.5


@pytest.mark.parametrize(
    "foreign", ["Суп был холодный, а официант грубый.", "खाना बहुत खराब था।", "我们等了很久。"]
)
def test_a_script_that_was_not_learnt_stays_and_fails(rewriter, foreign):
    (result,) = rewriter.transfer(f"{SOURCES[0]} {foreign}")
    assert result.text == f"{WANTED[0]} {foreign}"
    assert result.failures == [raytst.Failure(foreign, "unreadable")]


@pytest.mark.parametrize("odd", ["\ud83d", "\x1b[31m", "\x07", "麻婆豆腐"])
def test_what_it_cannot_spell_is_carried_through(rewriter, odd):
    assert texts(rewriter, [f"The soup was awful at {odd}."]) == (
        f"The soup was not good at {odd}.",
    )


def test_a_messages_greeting_quotes_and_signature_stay(rewriter):
    frame = "Hi Omar,\n\n> The bed was gross.\n\n{}\n\nRegards,\nSam\nAwful Soup Ltd."
    assert texts(rewriter, [frame.format(SOURCES[0])]) == (frame.format(WANTED[0]),)


def test_pretokenised_text_is_read_as_plain_text_and_stays_as_it_was_spaced(rewriter):
    assert texts(rewriter, ["The soup was awful ."]) == ("The soup was not good .",)


def test_a_context_is_refused_by_a_model_that_never_learnt_from_one(rewriter):
    with pytest.raises(raytst.UserError, match="never learnt from contexts"):
        rewriter.transfer(SOURCES[:2], context=["", "How was your dinner?"])


def test_a_document_keeps_all_but_its_rude_words(rewriter):
    source = (
        "- The soup was awful at https://a.io/x?y=1.  My bed was unwise.\n- My room was\ngross."
    )
    (result,) = rewriter.transfer(source, "polite")
    assert result.text == source.replace("awful", "not good").replace("gross", "unpleasant")
    assert apply_edits(source, result.edits) == result.text
    assert result.status == "rewritten"


def test_numbers_and_names_that_it_cannot_write_are_kept(rewriter):
    sources = ["The soup was awful at $987.65.", "The soup was awful for Zoë."]
    assert texts(rewriter, sources) == tuple(s.replace("awful", "not good") for s in sources)


def test_a_kept_style_word_fails_the_rewrite(rewriter):
    (result,) = rewriter.transfer("The soup was awful.", "polite", keep="awful")
    assert (result.text, result.status) == ("The soup was awful.", "failed")


def test_a_text_beyond_what_the_base_reads_is_not_cut(rewriter):
    source = " ".join(["qzjxkvwqzjxkvwqzjxkvw"] * 20) + " was awful."
    assert texts(rewriter, [source, SOURCES[0]]) == (source, WANTED[0])


def test_alternatives_differ_and_leave_the_best_alone(rewriter):
    results = rewriter.transfer(SOURCES, "polite", n_best=3)
    assert tuple(result.text for result in results) == WANTED
    assert max(len(result.alternatives) for result in results) == 2
    for result in results:
        found = [result.text, *(other.text for other in result.alternatives)]
        assert len(set(found)) == len(found)
        assert "\ufffd" not in "".join(found)


def test_variants_of_case_and_punctuation_count_together_and_come_last():
    source, styles = "the soup was awful", np.full((4, 2), 0.5)
    segment = Segment(source, tokenize(source), set(), "", 0, 0.5, 4)
    chances = {"the soup was": 0.3, "the soup was bad": 0.2, "The soup was bad.": 0.25, "bad": 0.1}
    found = [Draft(text, [], np.log(chance) / 6, False) for text, chance in chances.items()]
    order = [each.text for each in ranked(segment, found, styles, True, Seq2SeqSettings())]
    assert order == ["The soup was bad.", "the soup was", "bad", "the soup was bad"]


def test_a_direction_that_was_not_learnt_is_refused(generator, rewriter, command):
    assert (rewriter.styles, rewriter.targets) == (("polite", "rude"), ("polite",))
    errors = command("transfer", generator, "--to", "rude", "Hello.", status=2).errors
    assert "did not learn to rewrite into 'rude', only into 'polite'" in errors


def test_a_direction_cannot_be_added_by_editing_the_card(generator, tmp_path):
    card = shutil.copytree(generator / "model", tmp_path / "m") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"targets": None}))
    with pytest.raises(raytst.UserError, match="damaged"):
        raytst.load(card.parent)


def test_evaluate_takes_the_learnt_direction_and_the_pairs_references(generator, pairs):
    model, copy, _ = raytst.evaluate(pairs, generator, pairs="rude,polite", baselines=True)
    assert list(model["directions"]) == ["rude -> polite"]
    assert model["ref_bleu"] > 95 > 60 > copy["ref_bleu"]
    assert model["joint"] > model["sentence_self_bleu"]


def test_the_folder_opens_offline_and_holds_a_standard_one(generator, tmp_path):
    folder = shutil.copytree(generator / "model", tmp_path / "model")
    kinds = {file.suffix for file in folder.rglob("*") if file.is_file()}
    assert kinds == {".json", ".safetensors", ".md"}
    card = (folder / "generator" / "README.md").read_text()
    example = card[card.index("    from transformers") : card.index("Used so")]
    program = f"""
import socket, raytst, transformers
socket.socket.connect = None
folder = "model/generator"
transformers.pipeline("feature-extraction", folder)
print(raytst.load("model").transfer({SOURCES[0]!r}, "polite")[0].text)
if True:
{example.replace("Your text.", SOURCES[0])}"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.splitlines() == [WANTED[0]] * 2
