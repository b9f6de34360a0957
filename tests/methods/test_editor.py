import json
import shutil
from collections import Counter

import pytest
import torch

import raytst
from raytst.methods import METHODS, settings_for
from raytst.methods.word.editor.fills import Gaps, _top, best_fills, current_fills
from raytst.methods.word.editor.hypothesis import Hypothesis
from raytst.methods.word.editor.infiller import spliced
from raytst.methods.word.editor.ngrams import NgramClassifier
from raytst.methods.word.editor.scoring import Scorer
from raytst.methods.word.editor.search import Search
from raytst.model_folder import copy_model, save_model
from raytst.networks.batch import Batch
from raytst.networks.pretrained import check_encoder
from raytst.rewriter import Rewriter
from raytst.storage import Location
from raytst.text.edits import Splice
from raytst.text.vocabulary import Vocabulary
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.loop import Loop
from tests import toys

THINGS = ["soup", "bread", "room", "train", "garden", "film", "coat", "boat"]
TEMPLATES = {
    "plain": ["we like the {}", "they like the {} and we like the {}"],
    "denied": ["we do not like the {}", "they do not like the {} and we do not like the {}"],
    "rude": ["we like the damn {}", "they like the damn {} and we like the damn {}"],
}


@pytest.fixture(scope="module")
def three_styles():
    """Styles that no swap of one word for another can turn into each other."""
    rows = [
        (template.format(first, second).split(), style)
        for style, templates in enumerate(TEMPLATES.values())
        for template in templates
        for first in THINGS
        for second in THINGS
    ]
    vocabulary = Vocabulary.from_counts(Counter(word for row, _ in rows for word in row))
    data = Examples.of([vocabulary.encode(row) for row, _ in rows], [style for _, style in rows])
    torch.manual_seed(0)
    settings = settings_for("editor", "fast", toys.SMALL["editor"] | {"epochs": 40})
    model = METHODS["editor"](settings, vocabulary, list(TEMPLATES))
    for name, spec in model.helper_specs(settings).items():
        model.helpers[name] = train_classifier(spec, len(vocabulary), data, data)[0]
    model.begin(data)
    Loop(model, data, 0, precision="float32").fit(model.phases(len(data)))
    return Rewriter(model)


@pytest.mark.parametrize("source", TEMPLATES)
@pytest.mark.parametrize("target", TEMPLATES)
def test_inserts_and_deletes_among_three_styles(three_styles, source, target):
    text, wanted = (TEMPLATES[style][0].format("coat") for style in (source, target))
    assert three_styles.transfer(text, target)[0].text == wanted


@pytest.mark.parametrize("source", ["denied", "rude"])
def test_goes_on_until_nothing_of_the_old_style_is_left(three_styles, source):
    text, wanted = (TEMPLATES[style][1].format("coat", "film") for style in (source, "plain"))
    assert three_styles.transfer(text, "plain")[0].text == wanted


def test_the_margin_follows_how_clear_real_text_is_unless_it_is_set():
    model, data = toys.untrained("editor"), toys.examples(toys.TRAIN)
    assert model.margins.tolist() == [2, 2]
    for name, spec in model.helper_specs(model.settings).items():
        model.helpers[name].load_state_dict(toys.helper(spec).state_dict())
    model.begin(data)
    assert all(2 < margin <= 5 for margin in model.margins)
    assert toys.untrained("editor", margin=7).margins.tolist() == [7, 7]


def test_only_a_style_without_words_of_its_own_is_plain(three_styles):
    assert three_styles._engine.model.plain.tolist() == [1, 0, 0]
    assert toys.untrained("editor").plain.tolist() == [0, 0]


def test_nothing_is_inserted_into_a_phrase_that_is_kept(three_styles):
    (result,) = three_styles.transfer("we like the coat", "rude", keep="the coat")
    assert "the coat" in result.text


def test_the_n_best_are_distinct_start_with_the_best_and_reach_the_style(models, command):
    rewriter, text = raytst.load(models("editor")), "The waiter was rude. It cost $12."
    (best,), (result,) = (rewriter.transfer(text, "positive", n_best=n) for n in (1, 3))
    assert "alternatives" not in best.to_dict()
    assert result.text == best.text
    assert len({result.text, *(other.text for other in result.alternatives)}) == 3
    assert all(o.status == "rewritten" and "$12" in o.text for o in result.alternatives)
    arguments = ["transfer", models("editor"), "--to", "positive", "--n-best", 3, text]
    assert command(*arguments, "--json").json == [result.to_dict()]
    assert "Add --json" in command(*arguments, status=2).errors
    with pytest.raises(raytst.UserError, match="n_best must be from 1 to 10"):
        rewriter.transfer(text, "positive", n_best=0)


def test_splicing_by_hand():
    ids, lengths = torch.tensor([[1, 2, 3]] * 3), torch.tensor([3, 3, 2])
    start, end, count = torch.tensor([[1, 0, 2], [2, 2, 2], [2, 0, 1]])
    result, lengths = spliced(ids, lengths, start, end, torch.tensor([[8, 9]] * 3), count)
    assert result.tolist() == [[1, 8, 9, 3, 0], [3, 0, 0, 0, 0], [1, 2, 8, 0, 0]]
    assert lengths.tolist() == [4, 1, 3]


def test_the_edits_of_a_hypothesis_become_splices_of_its_text():
    source = Hypothesis(0, (1, 2, 3, 4, 5), (0, 1, 2, 3, 4), None, [])
    hypothesis = source.edited(1, 3, [7], 0, None).edited(4, 4, [8], 0, None)
    assert hypothesis.splices(1, 5, lambda ids: map(str, ids)) == [
        Splice(0, 2, ("7",)),
        Splice(4, 4, ("8",)),
    ]


def test_each_n_gram_counts_once_and_padding_not_at_all():
    ngrams = NgramClassifier(10, 1)
    ngrams.weights.data[:10] = 1
    ngrams.weights.data[10:] = 6
    found = ngrams(torch.tensor([[6, 7, 8, 9, 0]]), torch.tensor([4]))[0, :, 0]
    # A word has its own weight, half of each of two pairs', and a third of each of three triples'.
    assert found.tolist() == pytest.approx([13, 13, 11, 6, 0])


def test_a_fill_has_the_probability_that_it_has_once_it_stands_there():
    infiller, styles = toys.trained("editor").infiller, torch.tensor([1])
    ids = torch.tensor([toys.VOCABULARY.encode(["the", "soup", "was", "cold", "."])])
    gap = Gaps(*torch.tensor([[0], [3], [4]]))
    sides = infiller.sides(ids, torch.tensor([5]), styles)
    fills = best_fills(infiller, sides, gap, styles, torch.zeros(1, infiller.outputs), [2, 2])
    assert fills.size.tolist() == [0, 1, 1, 2, 2]
    rows, starts, styles = torch.arange(5), torch.full([5], 3), styles.expand(5)
    filled, lengths = spliced(
        ids.expand(5, -1), starts + 2, starts, starts + 1, fills.words, fills.size
    )
    sides, gaps = infiller.sides(filled, lengths, styles), Gaps(rows, starts, starts + fills.size)
    torch.testing.assert_close(
        current_fills(infiller, sides, gaps, filled, styles), fills.log_probability
    )


@pytest.mark.parametrize("size", [7, 43, 80, 4000])
def test_the_best_words_are_those_of_topk(size):
    values = torch.randn(50, size, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(_top(values, 6), tuple(values.topk(6)))


@torch.no_grad()
def test_an_edited_sentence_is_as_fluent_as_when_it_is_read_whole():
    model, text = toys.trained("editor"), ["the", "soup", "was", "cold", "."] * 2

    def search(rows):
        batch = Batch.of(rows, [1] * len(rows))
        return Search(Scorer(model, []), batch, ~batch.real, torch.full([len(rows)], 50.0), 1)

    (edited,) = search([toys.VOCABULARY.encode(text)]).run()
    (whole := search([each.ids for each in edited])).run()
    assert any(len(each.splices(0, len(text), list)) > 1 for each in edited)
    fluency = [each.fluency for each in whole.sources]
    assert [each.fluency for each in edited] == pytest.approx(fluency, abs=1e-3)


def test_a_model_from_an_encoder_stands_alone_and_reads_unknown_words(encoder, tmp_path):
    source = shutil.copytree(encoder, tmp_path / "encoder")
    model = toys.trained("editor", encoder=str(source), encoder_rate=5e-3, breadth=1)
    texts = [row.text for row in toys.TEST if row.style == "negative"]
    before = Rewriter(model).transfer(texts, "positive")
    assert sum(result.status == "rewritten" for result in before) > 0.9 * len(texts)
    save_model(model, {}, Location.of(tmp_path / "saved"))
    copy_model(Location.of(tmp_path / "saved"), Location.of(tmp_path / "copy"))
    for folder in (source, tmp_path / "saved"):
        shutil.rmtree(folder)
    loaded = raytst.load(tmp_path / "copy")
    assert loaded.transfer(texts, "positive") == before
    assert str(source) not in (tmp_path / "copy" / "encoder.json").read_text()
    first, second = loaded.mask(["the soup was zzyzx", "the soup was blorp"])
    assert first["tokens"][-1]["attribution"] != second["tokens"][-1]["attribution"]
    (tmp_path / "copy" / "tokenizer.json").unlink()
    with pytest.raises(raytst.UserError, match=r"tokenizer\.json is missing"):
        raytst.load(tmp_path / "copy")


def test_an_encoder_that_will_not_do_is_refused_with_the_cure(encoder, tmp_path):
    with pytest.raises(raytst.UserError, match=r"cannot be loaded.*Name a BERT-like model"):
        check_encoder(str(tmp_path), 100)
    with pytest.raises(raytst.UserError, match=r"reads 512 tokens.*Lower max_tokens"):
        check_encoder(encoder, 1000)
    other = shutil.copytree(encoder, tmp_path / "other")
    config = json.loads((other / "config.json").read_text())
    (other / "config.json").write_text(json.dumps(config | {"is_encoder_decoder": True}))
    with pytest.raises(raytst.UserError, match="is not a text encoder"):
        check_encoder(str(other), 100)


def test_there_is_no_paper_preset(command):
    with pytest.raises(raytst.UserError, match="no paper preset"):
        settings_for("editor", "paper", {})
    assert "encoder" in command("settings", "editor")
