import math

import numpy as np
import pytest
import torch

from raytst.methods import settings_for
from raytst.methods.word.samlm.masking import attention_surplus, style_mask
from raytst.networks.words import Places
from tests import toys

SCORES = torch.tensor([[0.1, 0.25, 0.3, 0.35], [0.5, 0.5, 0, 0]])
LENGTHS = torch.tensor([4, 2])


@pytest.mark.parametrize(
    ("lambda_eps", "expected"),
    [
        (0.0, [[0, 1, 1, 1], [1, 1, 0, 0]]),  # baselines 0.25 and 0.5: a uniform row is all masked
        (0.15, [[0, 0, 1, 1], [0, 0, 0, 0]]),  # 0.2875 and 0.575
        (0.5, [[0, 0, 0, 0], [0, 0, 0, 0]]),
    ],
)
def test_attention_surplus_by_hand(lambda_eps, expected):
    assert attention_surplus(SCORES, LENGTHS, lambda_eps).int().tolist() == expected


def test_without_a_surplus_the_top_free_token_is_masked():
    free = torch.tensor([[1, 1, 1, 0], [0, 0, 0, 0]]).bool()
    assert style_mask(SCORES, SCORES > 0, free, 0.5).int().tolist() == [[0, 0, 1, 0], [0, 0, 0, 0]]


def test_the_papers_losses_by_hand():
    model = toys.untrained("samlm", critic="head", loss_at="everywhere", lambda_sta=1)
    for parameter in (model.encoder.norm.weight, model.head.weight):
        parameter.data.zero_()  # every word is then equally likely
    model.head.bias.data = torch.tensor([0.25, 0.75]).log()
    batch = toys.masked_examples(model, toys.DEV).batch(np.array([0]))  # a negative sentence
    losses = model.losses(batch, finetune=True)
    assert {
        name: (loss.total / loss.count).item() for name, loss in losses.items()
    } == pytest.approx(
        {
            "reconstruction": math.log(len(toys.VOCABULARY)),
            "head": -math.log(0.25),
            "style": -math.log(0.75),
            "adversary": -math.log(0.25),
        }
    )


def test_each_side_of_the_game_moves_only_its_own_weights():
    model = toys.untrained("samlm", critic="head")
    losses = model.losses(toys.masked_examples(model, toys.DEV).batch(np.arange(4)), finetune=True)
    weights = [model.encoder.styles.weight, model.head.weight]
    for name, moved in (("style", [True, False]), ("adversary", [False, True])):
        found = torch.autograd.grad(
            losses[name].total, weights, allow_unused=True, retain_graph=True
        )
        assert [gradient is not None for gradient in found] == moved


def test_finishing_only_the_masked_places_changes_nothing():
    model = toys.untrained("samlm")
    batch = toys.masked_examples(model, toys.DEV).batch(np.arange(8))
    inputs, at = (batch.ids, batch.lengths, batch.styles), batch.style_mask > 0
    some = model.encoder(*inputs, Places.of(at))[: at.sum()]
    torch.testing.assert_close(some, model.encoder(*inputs)[:, 1:][at])


def test_the_paper_preset_is_section_8_3():
    paper = settings_for("samlm", "paper", {})
    assert (paper.layers, paper.heads, paper.width) == (2, 8, 512)
    assert (paper.epochs, paper.finetune_epochs, paper.finetune_clip) == (15, 1, 1e-3)
    assert (paper.lambda_eps, paper.lambda_con, paper.lambda_sta) == (0.15, 10, 1)
