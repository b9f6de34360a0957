import itertools
import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raytst
from raytst.text.edits import apply_edits
from tests import toys

PROTECTED = [
    "$12.50",
    "https://a.io/x?y=1",
    "zoe@a.org",
    "@zoe",
    "#A-1234",
    "😡",
    "<mask>",
    "<unk>",
]


@pytest.fixture(scope="module", params=toys.WORD_METHODS)
def rewriter(request, models):
    return raytst.load(models(request.param))


def test_all_but_the_sentiment_is_kept(rewriter):
    source = "The soup at Café Müller was AWFUL!!  😡 #A-1234"
    (result,) = rewriter.transfer([source], to="positive")
    (edit,) = result.edits
    assert source[edit.start : edit.end] == "AWFUL"
    assert edit.replacement.isupper()


@pytest.mark.parametrize("text", ["The soup was {}.", "The soup at Café Müller was {}."])
def test_a_plain_complaint_becomes_praise(rewriter, text):
    (result,) = rewriter.transfer(text.format("awful"), "positive")
    assert result.text in {text.format(word) for word in toys.words_only_of("positive")}
    assert result.status == "rewritten"
    assert result.score > 0.9


@pytest.mark.parametrize("keep", ["The soup was awful", "was awful", "awful"])
@pytest.mark.parametrize("strength", [0.5, 1])
def test_a_text_that_must_keep_its_style_word_has_failed(rewriter, keep, strength):
    (result,) = rewriter.transfer("The soup was awful.", "positive", keep=keep, strength=strength)
    assert (result.status, result.edits) == ("failed", [])
    assert result.score < 0.1


@pytest.mark.parametrize("keep", ["soup", "The soup was"])
def test_keeping_other_words_does_not_stop_a_rewrite(rewriter, keep):
    (result,) = rewriter.transfer("The soup was awful.", "positive", keep=keep)
    assert result.text in {f"The soup was {word}." for word in toys.words_only_of("positive")}
    assert result.status == "rewritten"


def test_a_replacement_takes_the_case_and_pretokenised_text_stays_so(rewriter):
    shouted, spaced = rewriter.transfer(
        ["The waiter was RUDE.", "the waiter was rude ."], "positive"
    )
    assert shouted.text.split()[-1].isupper()
    assert spaced.text == shouted.text.lower().replace(".", " .")


def test_status_is_truthful(rewriter):
    texts = ["", " \n", "The soup was delicious.", "The soup was bland."]
    results = rewriter.transfer(texts, "positive", keep=["soup was bland", "the", "."])
    assert [r.status for r in results] == ["unchanged", "unchanged", "unchanged", "failed"]
    assert [r.text for r in results] == texts


def test_a_long_text_is_rewritten_by_sentence_and_never_cut(rewriter):
    text = "The room was lovely.\r\nThe waiter was rude. " * 40 + "so " * 200 + "Order 99812"
    (result,) = rewriter.transfer(text, "positive")
    assert result.text.endswith("99812")
    assert result.text.count("The room was lovely.\r\n") == 40
    assert "rude" not in result.text


def test_context_is_read_and_never_edited(rewriter):
    plain, beside = (
        rewriter.mask("It was cold.", context=c)[0] for c in (None, "The soup is tasty.")
    )
    assert [token["text"] for token in beside["tokens"]] == ["It", "was", "cold", "."]
    assert plain["tokens"] != beside["tokens"]
    (result,) = rewriter.transfer("The soup was cold.", "positive", context="The room was dirty.")
    assert "room" not in result.text


def test_strength_trades_content_for_style(rewriter):
    texts = [row.text for row in toys.TEST if row.style == "negative"]

    def edited(strength):
        results = rewriter.transfer(texts, "positive", strength=strength)
        return sum(edit.end - edit.start for result in results for edit in result.edits)

    assert edited(0) < edited(1)


@settings(max_examples=60)
@given(
    st.lists(st.text(max_size=8) | st.sampled_from(["The soup was", "AWFUL", "rude.", *PROTECTED])),
    st.floats(0, 1),
)
def test_edits_rebuild_the_output_and_protected_spans_survive(rewriter, parts, strength):
    source = " ".join([*parts, "cold pizza"])
    (result,) = rewriter.transfer([source], "positive", strength=strength, keep=["cold pizza"])
    assert apply_edits(source, result.edits) == result.text
    assert all(a.end <= b.start for a, b in itertools.pairwise(result.edits))
    for span in [*PROTECTED, "cold pizza"]:
        assert result.text.count(span) == source.count(span)
    assert "_num_" not in result.text


def test_bad_arguments(rewriter):
    with pytest.raises(raytst.UserError, match="Choose from: 'negative', 'positive'"):
        rewriter.transfer([], "happy")
    with pytest.raises(raytst.UserError, match="from 0 to 1"):
        rewriter.transfer("a", "positive", strength=float("nan"))
    with pytest.raises(raytst.UserError, match=r"texts\[1\] is None"):
        rewriter.transfer(["a", None], "positive")


def edit_card(folder, **changes):
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: edit_card(f, format_version=3), "format version 3.*Upgrade raytst"),
        (lambda f: edit_card(f, styles=None), "lacks a valid 'styles'"),
        (lambda f: edit_card(f, settings={}), "not those of its weights"),
        (lambda f: edit_card(f, settings={"width": 6 * 10**9}), "not those of its weights"),
        (lambda f: edit_card(f, styles=toys.STYLES[::-1]), "not those of its weights"),
        (lambda f: edit_card(f, styles=["positive"] * 2), "not those of its weights"),
        (lambda f: edit_card(f, sha256={"../elsewhere": "0"}), "lacks a valid 'sha256'"),
        (lambda f: (f / "model.json").write_text("{"), "model.json: is damaged"),
        (lambda f: (f / "model.json").unlink(), "has no model.json"),
        (lambda f: (f / "vocabulary.json").unlink(), "vocabulary.json is missing"),
        (lambda f: (f / "weights.safetensors").write_bytes(b"x"), "does not match its checksum"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(models, tmp_path, damage, message):
    folder = shutil.copytree(models("samlm"), tmp_path / "copy")
    damage(folder)
    with pytest.raises(raytst.UserError, match=message):
        raytst.load(folder)


def test_everything_outside_cluster_works_with_ray_blocked(models):
    script = f"""
import importlib, pkgutil, sys
sys.modules["ray"] = None
import raytst.cli
assert "torch" not in sys.modules
for module in pkgutil.walk_packages(raytst.__path__, "raytst."):
    if not module.name.startswith(("raytst.cluster", "raytst.__main__")):
        importlib.import_module(module.name)
print(raytst.load({str(models("samlm"))!r}).styles)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output == "('negative', 'positive')\n"


def test_training_and_rewriting_start_without_the_libraries_of_fits_and_reports():
    script = "import sys, raytst.cluster.train, raytst.rewriter; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "scipy.optimize", "matplotlib", "optuna", "transformers"} & {*loaded}
