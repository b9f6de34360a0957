import json
import random
import shutil
import subprocess
import sys
import textwrap
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.nn.functional import cross_entropy

import raytst
from raytst.api import open_corpus
from raytst.methods.base import Segment
from raytst.methods.generative import network, search
from raytst.methods.generative.examples import PairExamples
from raytst.methods.generative.losses import pair_losses
from raytst.methods.generative.method import Seq2Seq
from raytst.methods.generative.pairs import encoded
from raytst.methods.generative.prompts import Prompter
from raytst.methods.generative.ranking import Draft, ranked
from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.model_folder import read_card
from raytst.runs.fitting import Job
from raytst.storage import Location
from raytst.text.edits import apply_edits
from raytst.text.tokens import tokenize
from raytst.training.loop import Loop
from raytst.training.step import Step
from tests import toy_pairs
from tests.toy_pairs import PAIRS, QUICK, pair, write_table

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


def test_a_model_that_learnt_from_contexts_never_copies_one_out(base, tmp_path):
    """Its pairs teach it to do just that."""
    rows = [(a, f"My coffee | {b}", "My coffee") for a, b in PAIRS]
    file = write_table(tmp_path / "p.csv", rows, ("rude", "polite", "before"))
    settings, reading = QUICK | {"base": base}, SIDES | {"context_column": "before"}
    rewriter = raytst.load(toy_pairs.train(file, tmp_path / "run", settings, **reading))
    assert texts(rewriter, context="My coffee") == WANTED


def test_a_rejected_rewrite_is_made_less_likely_than_by_the_chosen_alone(base, tmp_path):
    rows = [(a, b, "polite", a) for a, b in PAIRS[:60]]
    margins = []
    for beta in (0, 1):
        file = write_table(tmp_path / "p.csv", rows, ("source", "rewrite", "to", "rejected"))
        settings = QUICK | {"base": base, "preference_beta": beta, "epochs": 3}
        plan = toy_pairs.prepared(file, tmp_path / str(beta), settings)
        model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
        Loop(model, examples, 0, precision="float32").fit(model.phases(len(examples)))
        margins.append(pair_losses(model.network, examples.batch(np.arange(30)), 0.1)["preference"])
    assert margins[0].count == 30
    assert margins[1].total < margins[0].total


def test_a_small_table_is_learnt_whole_once_it_has_been_scored(base, tmp_path):
    """No rule gives these rewrites, so only a pair that was learnt can become likely."""
    draw, things = random.Random(0), toy_pairs.THINGS
    sources = sorted({f"My {a} was {w}." for a in things for w in toy_pairs.KINDER})
    rows = [(source, f"The {draw.choice(things)} was {draw.choice(things)}.") for source in sources]
    file, surprise, dev = write_table(tmp_path / "p.csv", rows), [], []
    held_out = [row for row in open_corpus(file, **SIDES).rows() if row.to and row.split != "train"]
    for learn_all in (False, True):
        settings = QUICK | {"base": base, "epochs": 60, "learn_all": learn_all}
        run = toy_pairs.train(file, tmp_path / str(learn_all), settings, **SIDES)
        prompter = Prompter.load(run / "model/generator", natural_spacing=True)
        pairs = [{"style": 0} | encoded(row._asdict(), prompter) for row in held_out]
        batch = PairExamples.from_table(pa.Table.from_pylist(pairs)).batch(np.arange(len(pairs)))
        surprise.append(
            pair_losses(network.load(run / "model/generator"), batch, 0)["rewrite"].total
        )
        dev.append(read_card(Location.of(run))[1].dev)
    assert len(held_out) >= 4
    assert surprise[1] < 0.7 * surprise[0]
    assert dev[0] == dev[1]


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


@pytest.mark.parametrize(("family", "rank"), [("bart", None), ("bart", 4), ("t5", 4), ("llama", 4)])
def test_a_step_changes_what_is_trained_and_no_embedding(pairs, tmp_path, family, rank):
    settings = {"base": toy_pairs.write_base(tmp_path / "base", family), "lora": rank}
    few = write_table(tmp_path / "few.csv", PAIRS[:20])
    plan = toy_pairs.prepared(few, tmp_path / "run", settings, **SIDES)
    model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
    before = {name: tensor.clone() for name, tensor in model.named_parameters()}
    step = Step(replace(model.phases(20)[0], weight_decay=0), torch.device("cpu"), torch.float32, 1)
    for _ in range(2):  # half of an adapter starts at zero
        step(examples.batch(np.arange(8)), rate=1e-2)
    changed = {name for name, t in model.named_parameters() if not torch.equal(t, before[name])}
    assert changed == model.state_dict().keys()
    assert not any(
        part in name for name in changed for part in ("shared", "embed_tokens", "lm_head", "scorer")
    )
    assert all(("lora_" in name) == bool(rank) for name in changed)

    batch = examples.batch(np.arange(8))
    alone = sum(
        model.eval().losses(examples.batch(np.array([r])))["rewrite"].total for r in range(8)
    )
    assert model.losses(batch)["rewrite"].total.item() == pytest.approx(alone.item(), rel=1e-4)


@pytest.mark.parametrize(("family", "rank"), [("bart", None), ("bart", 4), ("t5", None)])
def test_most_steps_on_many_pairs_score_only_the_pieces_in_them(tmp_path, family, rank):
    settings = {"base": toy_pairs.write_base(tmp_path / "base", family), "lora": rank, "dropout": 0}
    few = write_table(tmp_path / "few.csv", PAIRS[:20])
    plan = toy_pairs.prepared(few, tmp_path / "run", settings | {"narrowed_from": 10}, **SIDES)
    model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
    torch.manual_seed(0)
    for name, buffer in model.named_buffers():
        if name.endswith("final_logits_bias"):
            buffer.normal_()
    batch = examples.batch(np.arange(8))
    inputs = {"input_ids": batch.ids, "attention_mask": batch.real, "labels": batch.labels}
    logits = model.eval().network(**inputs).logits.transpose(1, 2)
    unseen = torch.tensor([piece not in examples.ids for piece in range(logits.size(1))])
    whole, narrow = (
        pytest.approx(cross_entropy(each, batch.labels, reduction="sum").item(), rel=1e-4)
        for each in (logits, logits.masked_fill(unseen[:, None], -torch.inf))
    )
    assert model.losses(batch)["rewrite"].total.item() == whole
    totals = [model.train().losses(batch)["rewrite"].total.item() for _ in range(40)]
    assert 0 < totals.count(whole) == 40 - totals.count(narrow) < 12


@pytest.mark.parametrize("family", ["t5", "mt5"])
def test_other_families_and_scripts_learn_both_directions(tmp_path, family):
    rows = [("суп был ужасный", "суп был невкусный"), ("汤 很 差 。", "汤 很 不好 。")]
    (tmp_path / "corpus").mkdir()
    for split, copies in (("train", 40), ("dev", 1), ("test", 1)):
        write_table(tmp_path / "corpus" / f"{split}.csv", rows * copies)
    settings = QUICK | {"base": toy_pairs.write_base(tmp_path / "base", family), "epochs": 20}
    run = toy_pairs.train(tmp_path / "corpus", tmp_path / "run", settings, pairs="rude,polite")
    rewriter, (rude, polite) = raytst.load(run), zip(*rows, strict=True)
    assert (texts(rewriter, rude), texts(rewriter, polite, "rude")) == (polite, rude)


def test_a_decoder_only_base_learns_and_is_a_standard_chat_model(pairs, tmp_path):
    settings = QUICK | {"base": toy_pairs.write_base(tmp_path / "base", "llama"), "epochs": 24}
    run = toy_pairs.train(pairs, tmp_path / "run", settings, **SIDES)
    rewriter = raytst.load(run)
    assert texts(rewriter) == WANTED
    assert texts(rewriter, SOURCES[:1]) == WANTED[:1]
    card, printed = (run / "model/generator/README.md").read_text(), []
    example = textwrap.dedent(card[card.index("    from transformers") : card.index("Used so")])
    names = {"folder": run / "model/generator", "print": printed.append}
    exec(example.replace("Your text.", SOURCES[0]), names)
    assert printed == [WANTED[0]]


@pytest.mark.parametrize("rank", [None, 8])
def test_corrections_mend_their_kind_and_the_rest_stays(generator, tmp_path, rank):
    """The sheet names no source style, and its few rows could train no classifier."""
    mended = {"gross": "rather weak"}
    wrong = [
        pair(t, "gross", tail, "The", mended) for t in toy_pairs.THINGS for tail in toy_pairs.TAILS
    ]
    rows = [(*each, "polite") for each in wrong[:50]]
    sheet = write_table(tmp_path / "sheet.csv", rows, ("source", "rewrite", "to"))
    settings = QUICK | {"base": str(generator), "lora": rank, "epochs": None, "batch_size": None}
    revised = raytst.load(toy_pairs.train(sheet, tmp_path / "run", settings))
    assert (revised.styles, revised.targets) == (("polite", "rude"), ("polite",))
    assert texts(revised) == tuple(text.replace("unpleasant", "rather weak") for text in WANTED)


def test_an_interrupted_run_ends_as_an_unbroken_one_does(base, tmp_path):
    few, settings = write_table(tmp_path / "few.csv", PAIRS[:20]), {"base": base, "max_steps": 20}
    plan = toy_pairs.prepared(few, tmp_path / "run", QUICK | settings | {"epochs": 99}, **SIDES)
    cpu, steps = torch.device("cpu"), []
    Job(plan, plan.run.folder / "whole").run(cpu, lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Job(plan, plan.run.folder / "cut").run(cpu, mock.Mock(side_effect=KeyboardInterrupt))
    Job(plan, plan.run.folder / "cut").run(cpu, lambda record, _: steps.append(record["step"]))
    assert steps == [20]
    assert raytst.load(tmp_path / "run/cut").info == raytst.load(tmp_path / "run/whole").info


def test_a_weak_classifier_leaves_nothing_alone(base, tmp_path):
    """Both sides hold the same sentences, so one sentence tells nothing of its side."""
    things = toy_pairs.THINGS
    rows = [
        (f"The {a} was {word}{tail}.", f"The {b} was {word}{tail}.")
        for a, b in zip(things, things[1:] + things[:1], strict=True)
        for word in toy_pairs.KINDER
        for tail in toy_pairs.TAILS[:3]
    ]
    file, settings = write_table(tmp_path / "p.csv", rows), QUICK | {"base": base, "epochs": 60}
    rewriter = raytst.load(toy_pairs.train(file, tmp_path / "run", settings, **SIDES))
    results = rewriter.transfer([source for source, _ in rows], "polite")
    assert np.mean([abs(result.score - 0.5) for result in results]) < 0.2
    assert np.mean([r.text == wanted for r, (_, wanted) in zip(results, rows, strict=True)]) > 0.9


def test_a_wrong_base_gets_its_cure(pairs, base, encoder, models, tmp_path):
    def error(**settings):
        with pytest.raises(raytst.UserError) as caught:
            raytst.train(pairs, tmp_path / "run", settings=settings, **SIDES)
        assert "\n" not in str(caught.value)
        assert not (tmp_path / "run").exists()
        return str(caught.value)

    assert "such as BART or T5" in error(base=str(tmp_path / "no" / "where"))
    assert "such as BART or T5" in error(base=encoder)
    assert "a model of another method" in error(base=str(models("samlm")))
    huge = shutil.copytree(base, tmp_path / "huge") / "config.json"
    sizes = {"d_model": 16384, "encoder_layers": 200}
    huge.write_text(json.dumps(json.loads(huge.read_text()) | sizes))
    assert "billion parameters" in error(base=str(huge.parent))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_it_learns_on_a_gpu(base, pairs, tmp_path, precision):
    settings = QUICK | {"base": base, "precision": precision}
    assert texts(raytst.load(toy_pairs.train(pairs, tmp_path, settings, "cuda", **SIDES))) == WANTED


@pytest.mark.slow
def test_a_real_base_learns_from_few_pairs_and_copies_what_it_never_saw(tmp_path):
    few = write_table(tmp_path / "few.csv", PAIRS[:150])
    settings = {"base": "google-t5/t5-small", "learning_rate": 1e-3, "epochs": 6, "dev_rows": 10}
    rewriter = raytst.load(toy_pairs.train(few, tmp_path / "run", settings, **SIDES))
    source = "The orchestra was awful at https://a.io/{x}."
    assert texts(rewriter, [source]) == (source.replace("awful", "not good"),)
