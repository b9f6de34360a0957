import math
import shutil

import numpy as np
import pytest
import sacrebleu
from nltk.translate.bleu_score import SmoothingFunction
from nltk.translate.bleu_score import sentence_bleu as nltk_bleu

import raytst
from raytst.corpus.corpus import Corpus
from raytst.evaluation import overlap, scores
from raytst.evaluation.items import Item, plain
from raytst.evaluation.models import MetricData, metric_models
from raytst.model_folder import save_model
from raytst.storage import Location
from tests import toy_pairs, toys

SOURCES = {style: [r.text for r in toys.TEST if r.style == style] for style in toys.STYLES}
OTHER = dict(zip(toys.STYLES, reversed(toys.STYLES), strict=True))


def system(prefix, make):
    for style, texts in SOURCES.items():
        prefix.with_name(f"{prefix.name}.{style}").write_text("\n".join(make(texts, style)) + "\n")
    return prefix


@pytest.fixture(scope="module")
def rewrite(models):
    rewriter = raytst.load(models("samlm"))
    return lambda texts, style: [r.text for r in rewriter.transfer(texts, OTHER[style])]


@pytest.fixture(scope="module")
def corpus(toy_corpus, tmp_path_factory, rewrite):
    folder = shutil.copytree(toy_corpus, tmp_path_factory.mktemp("referenced") / "corpus")
    system(folder / "reference0", rewrite)
    system(folder / "reference1", lambda texts, _: [f"{t}\t{t} Truly." for t in reversed(texts)])
    return folder


def test_neither_copying_nor_a_fixed_sentence_wins_joint(corpus, models, tmp_path, command):
    fixed = {"negative": "The soup was tasty.", "positive": "The soup was bland."}
    systems = [
        system(tmp_path / "copy", lambda texts, _: texts),
        system(tmp_path / "fixed", lambda texts, style: [fixed[style]] * len(texts)),
        system(tmp_path / "stuck", lambda texts, s: [t + fixed[s][12:-1] * 9 for t in texts]),
    ]
    result = command("evaluate", corpus, models("samlm"), *systems, "--json")
    model, copy, constant, stuck = result.json
    assert model["joint"] > 4 * max(copy["joint"], constant["joint"], stuck["joint"])
    assert (copy["self_bleu"], copy["copies"], constant["accuracy"]) == (100, 100, 100)
    assert model["g_score"] == pytest.approx(
        math.sqrt(model["accuracy"] * model["self_bleu"]), 1e-4
    )
    assert model["signature"]["judge_test_accuracy"] > 95
    assert (model["signature"]["references"], model["ref_bleu"]) == (2, 100)
    assert model["intervals"]["joint"][0] < model["joint"] < model["intervals"]["joint"][1]
    assert copy["p_values"]["joint"] < 0.01
    assert not model["warnings"]
    assert all(word in result.errors for word in ("copies its input", "same few", "repeats itself"))


def test_copying_gains_no_joint_from_a_classifiers_mistakes(toy_corpus):
    models = metric_models(MetricData(Corpus(toy_corpus)), "bilstm")
    mislabelled = [Item(text, "negative", "positive") for text in SOURCES["positive"]]
    found = scores.quick_scores(mislabelled, SOURCES["positive"], models)
    assert (found["accuracy"], found["joint"]) == (100, 0)


def test_a_model_its_outputs_and_their_retyping_score_alike(corpus, models, rewrite, tmp_path):
    files = system(tmp_path / "files", rewrite)
    retyped = system(tmp_path / "retyped", lambda *a: [plain(t).upper() for t in rewrite(*a)])
    rows = raytst.evaluate(corpus, [models("samlm"), files, retyped])
    assert rows[0]["intervals"] == rows[1]["intervals"] == rows[2]["intervals"]
    assert set(rows[2]["p_values"].values()) == {1}


def test_renaming_and_reordering_styles_changes_no_score(
    toy_corpus, rewrite, tmp_path, monkeypatch
):
    half = system(tmp_path / "half", lambda texts, style: rewrite(texts, style)[:25] + texts[25:])
    (before,) = raytst.evaluate(toy_corpus, half)
    (tmp_path / "half.negative").rename(tmp_path / "half.zzz")
    (tmp_path / "half.positive").rename(tmp_path / "half.aaa")
    monkeypatch.setenv("RAYTST_CACHE", str(tmp_path / "fresh"))
    (after,) = raytst.evaluate(toy_corpus, half, styles={"aaa": "positive", "zzz": "negative"})
    assert after["ref_bleu"] is None
    assert after.pop("directions")["zzz -> aaa"] == before.pop("directions")["negative -> positive"]
    assert after == before


def test_the_table_has_baselines_and_a_signature(corpus, models, command):
    result = command("evaluate", corpus, models("samlm"), "--from", "negative", "--judge", "bigru")
    for part in ("(copy the input)", "(human reference)", "judge: bigru", "sentences: 50"):
        assert part in result


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda texts, _: texts[1:], "has 49 lines for 50 test sentences"),
        (lambda texts, _: [*texts[1:], "end"], "does not seem to line up"),
        (lambda texts, _: sorted(texts), "does not seem to line up"),
        (lambda _, style: SOURCES[OTHER[style]], "does not seem to line up"),
    ],
)
def test_outputs_that_do_not_fit_are_refused(corpus, tmp_path, command, make, message):
    assert message in command("evaluate", corpus, system(tmp_path / "s", make), status=2).errors


def test_both_bleus_match_their_references():
    pairs = [
        ("the soup was great .", "the soup was cold ."),
        ("good", "bad food"),
        ("a b", "a c b"),
    ]
    counts = [scores.bleu_counts(output, [source]) for output, source in pairs]
    outputs, sources = zip(*pairs, strict=True)
    expected = sacrebleu.corpus_bleu(outputs, [sources], tokenize="none").score
    assert scores.corpus_bleu(np.sum(counts, 0).tolist()) == pytest.approx(expected)
    smooth = SmoothingFunction().method1
    for count, (output, source) in zip(counts, pairs, strict=True):
        expected = nltk_bleu([source.split()], output.split(), smoothing_function=smooth)
        assert scores.sentence_bleu(count) == pytest.approx(100 * expected)


def test_embedding_similarities_by_hand(tmp_path):
    (tmp_path / "vectors").write_text("a 1 0\nb 0 1\nc -2 0\n")
    vectors = overlap.vectors_from_file(Location.of(tmp_path / "vectors"))
    found = overlap.embedding_similarities(["a b unknown", "a c"], ["a", "c"], vectors)
    assert found["embedding_average"] == pytest.approx([0.5**0.5, 1])
    assert found["vector_extrema"] == pytest.approx([0.5**0.5, 1])
    assert found["greedy_matching"] == pytest.approx([0.75, 0.5])


def test_naturalness_and_overlap(corpus, tmp_path):
    copy = system(tmp_path / "copy", lambda texts, _: texts)
    salad = system(
        tmp_path / "salad", lambda texts, _: [" ".join(sorted(t.split())) for t in texts]
    )
    good, bad = raytst.evaluate(corpus, copy, salad, metrics=["naturalness", "overlap"])
    assert good["naturalness"] > bad["naturalness"] + 0.3
    assert (good["rouge_l"], good["cider"]) == (1, 10)
    assert bad["rouge_l"] < 0.7
    assert good["mean"] == pytest.approx(
        (good["accuracy"] + 100 + 100 * good["naturalness"]) / 3, 1e-2
    )


@pytest.mark.slow
def test_pretrained_metrics(corpus, tmp_path, rewrite):
    ours = system(tmp_path / "ours", rewrite)
    salad = system(
        tmp_path / "salad", lambda texts, _: [" ".join(sorted(t.split())) for t in texts]
    )
    good, bad = raytst.evaluate(
        corpus,
        ours,
        salad,
        judge="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        language_model="distilbert/distilgpt2",
        encoder="sentence-transformers/all-MiniLM-L6-v2",
        metrics=["bertscore", "embedding", *["meteor"] * bool(shutil.which("java"))],
        source="negative",
    )
    assert good["accuracy"] > 70 > 30 > bad["accuracy"]
    assert good["pretrained_perplexity"] < bad["pretrained_perplexity"]
    assert good["bertscore_f1"] == pytest.approx(100, abs=0.01)  # it is the first reference
    assert bad["bertscore_f1"] < 95
    assert bad["embedding_average"] == 1 > good["embedding_average"]  # it ignores order
    assert 0.2 < good.get("meteor", 0.5) < 1


def test_a_classifier_near_chance_gets_a_warning(corpus, models, tmp_path, command):
    for split, rows in (("train", toys.TRAIN[:200]), ("dev", toys.DEV), ("test", toys.TEST)):
        for style, half in zip(toys.STYLES, np.array_split(rows, 2), strict=True):
            (tmp_path / f"{split}.{style}").write_text("".join(f"{row[0]}\n" for row in half))
    assert "near chance" in command("evaluate", tmp_path, models("samlm")).errors
    assert "near chance" not in command("evaluate", corpus, models("samlm")).errors


@pytest.mark.parametrize(("every", "share"), [(1, 100), (2, 50)])
def test_one_word_in_most_rewrites_is_a_collapse(toy_corpus, tmp_path, every, share):
    lines = (toy_corpus / "test.negative").read_text().splitlines()
    outputs = [f"{line} {'Quite' if i % every else 'Superb'}\n" for i, line in enumerate(lines)]
    (tmp_path / "out.negative").write_text("".join(outputs))
    (row,) = raytst.evaluate(toy_corpus, tmp_path / "out", source="negative")
    assert row["same_word"] == pytest.approx(share, abs=2)
    assert any("the same word" in warning for warning in row["warnings"]) == (share == 100)


def test_a_model_is_scored_on_a_corpus_that_has_only_some_of_its_styles(toy_corpus, tmp_path):
    model = toys.untrained("samlm", styles=("formal", "positive", "casual", "negative"))
    save_model(model, {}, Location.of(tmp_path / "model"))
    (row,) = raytst.evaluate(toy_corpus, tmp_path / "model")
    assert row["directions"].keys() == {"negative -> positive", "positive -> negative"}


@pytest.mark.slow
@pytest.mark.usefixtures("with_judge")
def test_english_is_scored_on_a_corpus_of_two_of_its_styles(toy_corpus, command):
    (row,) = command("evaluate", toy_corpus, "english", "--json").json
    assert row["directions"].keys() == {"negative -> positive", "positive -> negative"}
    assert "usable" in row


def test_scores_on_pairs_that_a_model_has_learnt_get_a_warning(base, tmp_path, command):
    table = toy_pairs.write_table(tmp_path / "pairs.csv", toy_pairs.PAIRS[:60])
    (given := tmp_path / "given").mkdir()
    toy_pairs.write_table(given / "train.csv", toy_pairs.PAIRS[:60])
    toy_pairs.write_table(given / "test.csv", toy_pairs.PAIRS[60:70])
    for name, learn_all in (("all", True), ("some", False)):
        settings = toy_pairs.QUICK | {"base": base, "max_steps": 2, "learn_all": learn_all}
        toy_pairs.train(table, tmp_path / name, settings, pairs="rude,polite", to="polite")

    def warns(corpus, name):
        flags = ["--pairs", "rude,polite", "--to", "polite"]
        return "learnt these test" in command("evaluate", corpus, tmp_path / name, *flags).errors

    assert (warns(table, "all"), warns(table, "some"), warns(given, "all")) == (True, False, False)
