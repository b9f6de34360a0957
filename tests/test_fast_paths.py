"""Each fast path against the plain one that it stands in for."""

import numpy as np
import pytest
import torch

from benchmarks import baseline
from raytst.networks import columns, products
from raytst.networks.words import Places
from raytst.rewriter import Rewriter
from tests import toys

SIZES = {
    "samlm": {"width": 48, "feedforward": 96, "critic": "guide"},
    "racoln": {"embedding": 32, "content_width": 40, "style_width": 16},
}
PLAIN = {"samlm": baseline.Samlm, "racoln": baseline.Racoln}
# The same tensor in raytst's model and in the baseline: the first, a middle one, and the last.
TWINS = {
    "samlm": {
        "encoder.words.weight": "words.weight",
        "encoder.blocks.0.expand.weight": "layers.0.linear1.weight",
        "encoder.blocks.1.attentions.0.output.weight": "layers.1.self_attn.out_proj.weight",
        "encoder.projection.weight": "output.weight",
    },
    "racoln": {
        "embedding.weight": "embedding.weight",
        "encoder.recurrent.directions.1.weight_hh_l0": "encoder.weight_hh_l0_reverse",
        "stylizer.gain": "gain",
        "decoder.recurrent.weight_hh_l0": "decoder.weight_hh_l0",
        "decoder.output.weight": "output.weight",
        "decoder.output.bias": "output.bias",
    },
}


def error(ours, plain):
    return ((ours - plain).norm() / plain.norm()).item()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 2e-3), (torch.bfloat16, 0.08)], ids=str
)
@pytest.mark.parametrize(
    ("method", "changes"), [("samlm", {"loss_at": "masks"}), ("samlm", {}), ("racoln", {})], ids=str
)
def test_training_gives_the_baselines_loss_and_gradients(
    method, changes, dtype, tolerance, device, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # float32 is to mean float32
    monkeypatch.setattr(columns, "WIDE", 0)  # so that these GRUs take the path of the paper's
    model = toys.untrained(
        method, "paper", dropout=0, classifier_width=24, **SIZES[method], **changes
    )
    batch = toys.masked_examples(model, toys.DEV).batch(np.arange(32)).to(torch.device(device))
    plain = PLAIN[method](model).to(device)
    with torch.autocast(device, dtype, enabled=dtype != torch.float32):
        losses = model.to(device).phases(100)[0].losses(batch).values()
    ours, theirs = sum(loss.weight * loss.total / loss.count for loss in losses), plain.loss(batch)
    (ours + theirs).backward()
    assert error(ours, theirs) < tolerance / 10
    for name, twin in TWINS[method].items():
        assert error(model.get_parameter(name).grad, plain.get_parameter(twin).grad) < tolerance, (
            name
        )


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("start", [False, True])
def test_a_gru_in_training_has_the_states_and_every_gradient_of_torchs(start, frozen):
    torch.manual_seed(0)
    cell = torch.nn.GRU(5, 7, batch_first=True).double().requires_grad_(not frozen)
    inputs, state, outer = (
        torch.randn(size, dtype=torch.double, requires_grad=True)
        for size in ((3, 4, 5), (3, 7), (3, 4, 7))
    )
    ours = columns.gru_states(cell, inputs, state if start else None)
    theirs = cell(inputs, state[None] if start else None)[0]
    wrt = [inputs, *[state] * start, *([] if frozen else cell.parameters())]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x, wrt, outer) for x in (ours, theirs)))


def test_logits_in_columns_give_the_losses_mixtures_and_gradients_of_rows():
    torch.manual_seed(0)
    layer, table = torch.nn.Linear(6, 2500).double(), torch.randn(2500, 4).double().requires_grad_()
    states = (300 * torch.randn(3, 5, 6).double()).requires_grad_()  # their exp would overflow
    wanted, found = torch.randint(2500, (3, 5)), []
    for logits in (columns.word_logits(layer, states), layer(states)):
        losses = columns.word_losses(logits, wanted)
        mixture = columns.expected_embeddings(logits / 2, table)
        total = losses.square().sum() + mixture.square().sum()
        gradients = torch.autograd.grad(total, [states, table, *layer.parameters()])
        found.append([losses, mixture, columns.likeliest(logits[:, -1]), *gradients])
    torch.testing.assert_close(*found)


def test_in_bfloat16_a_very_likely_word_keeps_its_loss_and_gradient():
    logits = torch.tensor([[[8.0, 8]], [[0, 0]]], dtype=torch.bfloat16, requires_grad=True)
    losses = columns.word_losses(logits.permute(2, 1, 0), torch.zeros(2, 1, dtype=torch.long))
    losses.sum().backward()
    assert losses.flatten().tolist() == pytest.approx([np.exp(-8)] * 2, rel=0.01)
    assert logits.grad[:, 0, 0].tolist() == pytest.approx([-np.exp(-8), np.exp(-8)], rel=0.01)


def test_transfer_gives_the_baselines_rewrites():
    paper = {"tie_weights": False, "relative_positions": False, "fill_rounds": 1, "attempts": 1}
    model = toys.trained("samlm", lambda_eps=0.15, **paper)
    texts = [row.text.lower() for row in toys.TEST if row.style == "negative"]
    texts = [text for text in texts if not any(map(str.isdigit, text))]
    ours, theirs = (
        Rewriter(model).transfer(texts, "positive"),
        baseline.Samlm(model).eval().transfer(texts, "positive"),
    )
    assert np.mean([a.text == b.text != a.source for a, b in zip(ours, theirs, strict=True)]) > 0.8


def test_spare_places_change_nothing():
    wanted, values = torch.tensor([[True, False], [False, True]]), torch.zeros(2, 2, 1)
    places = Places.of(wanted)
    assert len(places.flat) > places.weight.sum() == 2
    assert torch.equal(places.put(torch.ones(len(places.flat), 1), values)[..., 0], wanted.float())


@pytest.mark.parametrize("bfloat16", {False, products.has_bfloat16()})
def test_a_finished_layer_agrees_and_leaves_the_trainable_one_alone(bfloat16, monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16", lambda: bfloat16)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 4096), torch.randn(3, 9, 256)
    fast = products.for_inference(layer)
    assert hasattr(fast.weight, "layouts") == products.can_pack()
    assert error(fast(inputs), layer(inputs)) < (1e-2 if bfloat16 else 1e-5)
    first_rows = products.linear(inputs, fast.weight[:100], fast.bias[:100])
    assert error(first_rows, layer(inputs)[..., :100]) < (1e-2 if bfloat16 else 1e-5)
    assert layer.weight.requires_grad
    assert not hasattr(layer.weight, "layouts")


def test_without_torchs_private_operators_a_finished_layer_takes_the_plain_path(monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    monkeypatch.setattr(products, "can_pack", products.can_pack.__wrapped__)
    layer, inputs = torch.nn.Linear(256, 4096), torch.randn(3, 256)
    assert torch.equal(products.for_inference(layer)(inputs), layer(inputs))


@pytest.mark.parametrize(
    ("bfloat16", "tolerance"), [(False, 1e-5), (products.has_bfloat16(), 0.02)]
)
@pytest.mark.parametrize("start", [False, True])
def test_a_finished_gru_has_the_states_of_torchs(monkeypatch, bfloat16, tolerance, start):
    monkeypatch.setattr(products, "has_bfloat16", lambda: bfloat16)
    monkeypatch.setattr(products, "_HUGE", products._SMALL)  # so that any CPU takes the path
    torch.manual_seed(0)
    layer = torch.nn.GRU(64, 128, batch_first=True)
    inputs = torch.randn(37, 5, 64), torch.randn(1, 37, 128) if start else None
    found = products.for_inference(layer)(*inputs)
    torch.testing.assert_close(found, layer(*inputs), atol=tolerance, rtol=0)


def test_without_bfloat16_small_layers_stay_torchs_own(monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16", lambda: False)
    layers = torch.nn.ModuleList([torch.nn.GRU(64, 128), torch.nn.Linear(256, 1024)])
    assert list(map(type, products.for_inference(layers))) == [torch.nn.GRU, torch.nn.Linear]
