import math

import numpy as np
import pytest
import torch

from raytst.methods.word.racoln.model import Prediction, Source, reverse_attention, tempered
from raytst.text.vocabulary import BEGIN
from tests import toys

PAPER = {"pointer": False, "noise": 0, "straight_through": False, "normalise": "sentence"}


def losses_of(model, rows=8):
    return model.losses(toys.masked_examples(model, toys.DEV).batch(np.arange(rows)))


def test_temperature_by_hand():
    scores = torch.tensor([[0.25, 0.75, 0]])  # τ = 0.5 squares them: 1 to 9
    assert tempered(scores, scores > 0, 0.5)[0].tolist() == pytest.approx([0.1, 0.9, 0])


def test_reverse_attention_by_hand():
    shrunk = reverse_attention(torch.tensor([[[4.0, 8], [4, 8]]]), torch.tensor([[0.25, 0.75]]))
    assert shrunk.tolist() == [[[3, 6], [1, 2]]]


def test_conditional_layer_norm_by_hand_and_its_stopped_gradient():
    stylizer = toys.untrained("racoln", content_width=4, style_width=4).stylizer
    stylizer.shrink.weight.data, stylizer.shrink.bias.data = torch.eye(4), torch.zeros(4)
    stylizer.gain.data[1], stylizer.bias.data[1] = 2, 10
    content = torch.tensor([[1.0, 1, 5, 5]], requires_grad=True)  # mean 3, deviation 2
    style = stylizer(content, torch.tensor([1]))
    assert style[0].tolist() == pytest.approx([8, 8, 12, 12], abs=1e-4)
    style[0, 0].backward()
    assert content.grad is None
    # The gain over the deviation is 1, and normalising leaves (1/2, -1/2, 0, 0) of a unit step.
    expected = torch.tensor([0.5, -0.5, 0, 0]).outer(content.detach()[0])
    torch.testing.assert_close(stylizer.shrink.weight.grad, expected, atol=1e-4, rtol=0)


def test_soft_sampling_and_copying_by_hand():
    source = Source(None, None, torch.tensor([[2, 0]]), None, None)
    prediction = Prediction(torch.tensor([[[0.1, 0.2]]]).log(), torch.tensor([[[0.4, 0.3]]]))
    assert prediction.last(3, source)[0].tolist() == pytest.approx([0.4, 0.2, 0.4])
    assert prediction.losses_of(torch.tensor([[2]]), source).item() == pytest.approx(-math.log(0.4))
    table = torch.tensor([[1.0], [10], [100]])
    assert prediction.embedded(table, source).item() == pytest.approx(42.4)


def test_the_best_word_is_the_likeliest_of_the_whole_distribution():
    torch.manual_seed(0)
    source = Source(None, None, torch.randint(9, (200, 4)), None, None)
    prediction = Prediction(2 * torch.randn(200, 1, 6), torch.rand(200, 1, 4) / 4)
    assert torch.equal(prediction.best(source), prediction.last(9, source).argmax(-1))


def test_the_losses_and_their_weights_by_hand():
    weights = {"lambda_self": 1, "lambda_cycle": 2, "lambda_content": 3, "lambda_style": 4}
    model = toys.untrained("racoln", **PAPER, **weights)
    for part in (model.decoder.output, model.style_classifier.output, model.encoder):
        for parameter in part.parameters():
            parameter.data.zero_()  # uniform words and styles, and z_x = 0
    losses = losses_of(model, rows=1)
    sentence = (toys.examples(toys.DEV).lengths[0] + 1) * math.log(len(toys.VOCABULARY))
    means = [(loss.total / loss.count).item() for loss in losses.values()]
    assert means == pytest.approx([sentence, sentence, 0, math.log(2)])
    assert [loss.weight for loss in losses.values()] == [1, 2, 3, 4]


def test_the_content_loss_is_the_squared_distance_between_the_two_encodings():
    model, encoded = toys.untrained("racoln", **PAPER), []
    model.encoder.register_forward_hook(lambda _, inputs, source: encoded.append(source.content))
    loss = losses_of(model)["content"]
    own, transferred = encoded
    assert loss.total.item() == pytest.approx(((own - transferred) ** 2).sum().item())
    assert loss.total > 0.1
    assert loss.count == 8


@pytest.mark.parametrize("loss", ["style", "content", "cycle"])
def test_the_gradient_through_soft_sampling_is_the_slope_of_the_loss(loss):
    model = toys.untrained("racoln", **PAPER).double()
    weight = model.decoder.recurrent.weight_hh_l0
    (gradient,) = torch.autograd.grad(losses_of(model)[loss].total, weight)
    step, totals = 1e-3, []  # too small to change a greedy word
    for sign in (1, -2):
        weight.data += sign * step * gradient / gradient.norm()
        totals.append(losses_of(model)[loss].total.item())
    assert (totals[0] - totals[1]) / (2 * step) == pytest.approx(gradient.norm().item(), rel=0.05)


@pytest.mark.parametrize("loss", ["style", "content"])
def test_straight_through_sampling_still_teaches_the_decoder(loss):
    model = toys.untrained("racoln")
    weight = model.decoder.recurrent.weight_hh_l0
    assert torch.autograd.grad(losses_of(model)[loss].total, weight)[0].norm() > 1e-4


@pytest.mark.parametrize("changes", [{}, PAPER], ids=["fast", "paper"])
def test_one_pass_over_the_greedy_words_gives_their_distributions(changes):
    model = toys.untrained("racoln", **changes)
    batch = toys.masked_examples(model, toys.DEV).batch(np.arange(8))
    source, targets = model.encode_batch(batch), 1 - batch.styles
    prediction, words, _ = model.soft_transfer(source, batch, targets)
    again = model.predict(
        source, targets, torch.nn.functional.pad(words[:, :-1], (1, 0), value=BEGIN)
    )
    torch.testing.assert_close(prediction, again)
    wrt = list(model.decoder.parameters())
    found = (
        torch.autograd.grad(
            p.embedded(model.embedding.weight, source).sum(), wrt, retain_graph=True
        )
        for p in (prediction, again)
    )
    torch.testing.assert_close(*found)


def test_the_paper_preset_is_section_4_4_and_nothing_more():
    model = toys.untrained("racoln", "paper")
    decoder, words = model.decoder, len(toys.VOCABULARY)
    assert (decoder.recurrent.input_size, decoder.recurrent.hidden_size) == (128, 700)
    assert decoder.output.weight.shape == (words, 700)
    assert model.stylizer.gain.shape == (2, 200)
    assert model.encoder.recurrent.directions[0].hidden_size == 500
    (phase,) = model.phases(1000)
    assert phase.rate_at(0) == phase.rate_at(70) == 5e-4
    assert not model.marker.spec.lambda_con
    assert model.marker.spec.seed != model.style_classifier.spec.seed
