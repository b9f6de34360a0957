import copy
from pathlib import Path

import torch
import transformers
from torch import nn

from raytst.methods.generative import network
from raytst.networks import lora
from raytst.networks.batch import Batch
from raytst.networks.deberta import Deberta, DebertaSize, within_reach
from raytst.networks.pretrained import load_pretrained


def test_an_adapter_has_the_gradients_of_its_formula_and_merges_into_the_weights():
    torch.manual_seed(0)
    plain, inputs = nn.Sequential(nn.Linear(6, 5)), torch.randn(3, 4, 6, requires_grad=True)
    adapted = copy.deepcopy(plain)
    lora.add_adapters(adapted, rank=2, scale=3.0)
    down, up = adapted[0].lora_A.weight, nn.init.normal_(adapted[0].lora_B.weight)
    ours, formula = adapted(inputs), plain(inputs) + 3 * inputs @ down.T @ up.T
    gradients = (torch.autograd.grad(y.square().sum(), (inputs, down, up)) for y in (ours, formula))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)
    plain.load_state_dict(lora.merged(plain.state_dict(), lora.adapter_of(adapted)))
    torch.testing.assert_close(plain(inputs), ours)


def test_deberta_computes_what_transformers_does():
    size = DebertaSize(50, 16, 24, 2, 2)
    config = transformers.DebertaV2Config(
        **vars(size),
        relative_attention=True,
        position_buckets=256,
        position_biased_input=False,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    theirs, ours = (
        transformers.DebertaV2Model(config).eval(),
        nn.ModuleDict({"deberta": Deberta(size)}),
    )
    ours.load_state_dict(within_reach({f"deberta.{n}": t for n, t in theirs.state_dict().items()}))
    batch = Batch.of([list(range(1, 40)), [7, 3, 9]])
    wanted = theirs(batch.ids, batch.real.long()).last_hidden_state[batch.real]
    for is_training in (True, False):
        found = ours["deberta"].train(is_training)(batch.ids, batch.real)[batch.real]
        torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)


def test_no_kernel_is_fetched_from_the_hub(base, monkeypatch):
    """transformers asks for them by default, and gets them on a GPU."""
    asked = []
    monkeypatch.setattr(
        transformers.PreTrainedModel, "set_use_kernels", lambda _, on, *rest: asked.append(on)
    )
    transformers.AutoModelForSeq2SeqLM.from_pretrained(base)
    load_pretrained(base, "AutoModelForSeq2SeqLM")
    network.load(Path(base))
    assert asked == [True, False, False]
