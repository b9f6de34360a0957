import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from raytst.methods import settings_for
from raytst.methods.word.samlm.method import Samlm
from raytst.networks.attribution import ATTRIBUTIONS, attribute
from raytst.networks.batch import Batch
from raytst.networks.classifier import Classifier, ClassifierSpec, conicity
from raytst.networks.decoding import decode
from raytst.networks.layers import Recurrent, dropout
from raytst.networks.ngram import KneserNey
from raytst.text.edits import apply_splices
from raytst.text.tokens import words
from raytst.text.vocabulary import END, MASK, UNKNOWN, Vocabulary
from raytst.training.classifier import classifier_losses
from raytst.training.salience import ONE_SIDED, style_salience, weakest_focus
from tests import toys


def test_conicity_by_hand():
    # The mean of (1, 0) and (0, 1) is at 45° to both. Padding must not count.
    states = torch.tensor([[[1.0, 0], [0, 1], [9, 9]], [[2, 0], [1, 0], [-1, 0]]])
    assert conicity(states, torch.tensor([2, 3])).tolist() == pytest.approx([0.5**0.5, 1 / 3])


def test_the_conicity_loss_is_its_absolute_value(monkeypatch):
    monkeypatch.setattr(
        "raytst.training.classifier.conicity", lambda *_: torch.tensor([-0.5, 0.25])
    )
    model = Classifier(ClassifierSpec("lstm", False, 4, seed=0, lambda_con=10), 9, 2)
    loss = classifier_losses(model, torch.ones(2), Batch.of([[6], [7]]))["conicity"]
    assert (loss.total.item(), loss.count, loss.weight) == (0.75, 2, 10)


def test_attention_by_hand():
    model = Classifier(ClassifierSpec("lstm", False, 1, seed=0, attention=1), 9, 2)
    model.recurrent.forward = lambda *_: torch.tensor([[[0.0], [1.0], [5.0]]])
    for layer, weight in (
        (model.project, [[1.0]]),
        (model.query, [[2.0]]),
        (model.output, [[1.0], [0]]),
    ):
        layer.weight.data = torch.tensor(weight)
    model.project.bias.data.zero_()
    model.output.bias.data.zero_()
    second = 1 / (1 + math.exp(-2 * math.tanh(1)))  # the softmax of 2 tanh(0) and 2 tanh(1)
    logits = model(torch.tensor([[6, 7, 0]]), torch.tensor([2])).logits
    assert logits[0].tolist() == pytest.approx([second, 0])


def test_both_directions_match_a_packed_gru():
    ours, stock = (
        Recurrent("gru", 3, 4, True),
        torch.nn.GRU(3, 4, batch_first=True, bidirectional=True),
    )
    for direction, suffix in zip(ours.directions, ("", "_reverse"), strict=True):
        direction.load_state_dict({n: getattr(stock, n + suffix) for n in direction.state_dict()})
    inputs, lengths = torch.randn(2, 5, 3), torch.tensor([5, 2])
    expected = pad_packed_sequence(stock(pack_padded_sequence(inputs, lengths, True))[0], True)[0]
    torch.testing.assert_close(ours(inputs, lengths)[1, :2], expected[1, :2])
    assert ours.eval().directions[0].training  # or cuDNN would refuse a backward pass


def test_dropout_keeps_its_rate_and_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(301, 333), 0.25, training=True)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("method", ATTRIBUTIONS)
def test_attribution_finds_the_style_word_and_ignores_context_and_padding(method):
    spec = ClassifierSpec("lstm", False, 48, seed=0, lambda_con=10 * (method == ATTRIBUTIONS[1]))
    texts = ["we found the soup bland at lunch .", "the lobby was lovely ."]
    rows = [toys.VOCABULARY.encode(words(text)) for text in texts]
    scores = attribute(toys.helper(spec), Batch.of(rows, offsets=[2, 0]), method)
    assert scores.sum(1).tolist() == pytest.approx([1, 1])
    assert scores[0, :2].sum() == scores[1, 5:].sum() == 0
    if not method.startswith("vanilla"):  # those two blur, as the paper says: see the next test
        assert scores[1].argmax() == 3
    torch.testing.assert_close(
        scores[1, :5], attribute(toys.helper(spec), Batch.of(rows[1:]), method)[0]
    )


@pytest.mark.parametrize("method", ["vanilla_attention", "vanilla_gradients", "gradients_x_input"])
def test_attributions_by_their_definitions(method):
    classifier = toys.helper(ClassifierSpec("lstm", False, 48, seed=0, lambda_con=0))
    batch = Batch.of([toys.VOCABULARY.encode(words("the lobby was lovely ."))])
    embedded = classifier.embedding(batch.ids).detach().requires_grad_()
    output = classifier.read(embedded, batch.lengths)
    (gradient,) = torch.autograd.grad(output.logits.max(), embedded)
    expected = {
        "vanilla_attention": output.energies.exp(),
        "vanilla_gradients": gradient.abs().sum(-1),
        "gradients_x_input": (gradient * embedded).sum(-1).abs(),
    }[method]
    torch.testing.assert_close(attribute(classifier, batch, method), expected / expected.sum())


def test_kneser_ney_by_hand():
    # Bigrams of "a b" and "a": <a twice, and ab, b>, a> once. The discounts are 0.5 and 1.
    a, b = 6, 7
    model = KneserNey.fit([[a, b], [a]], order=2)
    uniform = 0.5 * 1 / 4  # 2 of 4 continuation counts are taken, and shared among 3 + 1 words
    p_a, p_end = 0.5 / 4 + uniform, 1 / 4 + uniform
    expected = (1 / 2 + p_a / 2) * (0.5 / 2 + p_end / 2)
    assert math.exp(model.log_probabilities([[a]])[0]) == pytest.approx(expected)


def test_kneser_ney_is_a_distribution():
    sentences = [[6, 7, 8], [6, 7], [7, 7, 8, 6], [8]] * 2
    model = KneserNey.fit(sentences)
    everything = [[]]
    for length in range(7):
        everything += [[*s, w] for s in everything if len(s) == length for w in (6, 7, 8, MASK)]
    assert 0.98 < np.exp(model.log_probabilities(everything)).sum() <= 1


@pytest.mark.parametrize(
    ("wanted", "locked", "expected"),
    [
        ("a x c d", [], "a x c d"),
        ("a c d", [], "a c d"),
        ("a x x b c d", [], "a x x b c d"),
        ("a c c d", [1], "a b c d"),  # skipping a locked word forces it
        ("a", [2, 3], "a c d"),  # so does ending early
        ("a b x d", [1, 2], "a b c d"),  # nothing splits a locked phrase
        ("x " * 20, [3], "x x x x x x x d"),
        ("a ? c d", [], "a b c d"),  # a special token is never written
        ("", [], "a b c d"),
        ("x a b c d x", [0, 3], "a a b c d"),  # locked ends stay the ends
    ],
)
def test_decoding_keeps_what_is_locked(wanted, locked, expected):
    vocabulary, source = Vocabulary(list("abcdx")), list("abcd")
    script = iter(vocabulary.encode(wanted.split()))

    def step(last):
        scores = torch.zeros(1, len(vocabulary))
        scores[0, UNKNOWN] = 2
        scores[0, next(script, END)] += 1
        return scores

    locks = torch.tensor([[index in locked for index in range(4)]])
    (splices,) = decode(step, Batch.of([vocabulary.encode(source)]), locks, vocabulary)
    assert apply_splices(source, splices) == expected.split()


def test_a_marker_that_attends_to_one_style_only_is_trained_again():
    data = toys.examples(toys.TRAIN)
    salience = style_salience(data, len(toys.VOCABULARY))
    rude, the = toys.VOCABULARY.encode(["rude", "the"])
    assert salience[0, rude] > 1.5 > 0.2 > salience[:, the].max()
    assert salience[1, rude] == 0
    plain = ClassifierSpec("lstm", False, 128, seed=0, lambda_con=10)
    assert weakest_focus(toys.helper(plain), data, salience) < ONE_SIDED
    assert weakest_focus(toys.helper(replace(plain, two_sided=True)), data, salience) > 0.6


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_samlms_marker_is_checked_for_that_in_either_preset(preset):
    assert Samlm.helper_specs(settings_for("samlm", preset, {}))["marker"].two_sided


def test_with_few_rows_a_two_way_marker_attends_to_style_words_and_not_their_neighbours():
    data, spec = toys.examples(toys.TRAIN), toys.untrained("racoln").marker.spec
    assert weakest_focus(toys.helper(spec), data, style_salience(data, len(toys.VOCABULARY))) > 0.8
