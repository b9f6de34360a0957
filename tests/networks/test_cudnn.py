"""Recurrent layers on a GPU."""

import warnings

import pytest
import torch

from raytst.networks.layers import Recurrent
from raytst.networks.products import for_inference

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("cell", ["gru", "lstm"])]


def layer_and_batch(cell):
    torch.manual_seed(0)
    batch = torch.randn(4, 6, 16).cuda(), torch.tensor([6, 5, 2, 1]).cuda()
    return Recurrent(cell, 16, 16, bidirectional=True).cuda(), batch


def test_under_bfloat16_a_gradient_too_small_for_float16_survives(cell):
    layer, batch = layer_and_batch(cell)
    weight = layer.directions[0].weight_hh_l0
    (expected,) = torch.autograd.grad(layer(*batch).sum(), weight)
    with torch.autocast("cuda", torch.bfloat16):
        states = layer(*batch)
    (found,) = torch.autograd.grad(1e-9 * states.float().sum(), weight)
    assert (1e9 * found - expected).norm() < 0.02 * expected.norm()


def test_a_copy_for_inference_keeps_its_weights_in_one_block(cell):
    layer, batch = layer_and_batch(cell)
    copy = for_inference(layer)
    assert len({p.untyped_storage().data_ptr() for p in copy.directions[0].parameters()}) == 1
    with warnings.catch_warnings(action="error"):
        torch.testing.assert_close(copy(*batch), layer(*batch))
