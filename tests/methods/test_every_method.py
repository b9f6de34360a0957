from dataclasses import replace

import numpy as np
import pytest
import torch

import raytst
from raytst.errors import UserError
from raytst.methods import METHODS, settings_for
from raytst.methods.generative import network
from raytst.model_folder import load_model, save_model
from raytst.rewriter import Rewriter
from raytst.runs.folder import Run
from raytst.storage import Location
from raytst.training.loop import Loop
from raytst.training.precision import choose_dtype
from raytst.training.state import snapshot
from raytst.training.step import Step
from tests import toy_pairs, toys
from tests.toys import WORD_METHODS

NEGATIVE = [row.text for row in toys.TEST if row.style == "negative"]
FORMS = [
    ("samlm", {}),
    ("samlm", {"critic": "head", "loss_at": "everywhere"}),
    ("samlm", {"variant": "generational"}),
    ("samlm", {"variant": "ensemble"}),
    ("racoln", {}),
    ("racoln", {"pointer": False, "noise": 0, "straight_through": False}),
    ("racoln", {"reverse_attention": False}),
    ("racoln", {"stylizer": False}),
    ("editor", {}),
    ("editor", {"encoder": True}),
]


@pytest.fixture(params=FORMS, ids=str)
def form(request):
    method, changes = request.param
    if changes.get("encoder"):
        changes = {"encoder": request.getfixturevalue("encoder")}
    return toys.untrained(method, max_steps=3, **changes)


@pytest.mark.parametrize(
    ("method", "changes"),
    [*((m, {}) for m in WORD_METHODS), ("samlm", {"variant": "generational"})],
)
def test_learns_the_toy_corpus(method, changes):
    rewrites = Rewriter(toys.trained(method, **changes)).transfer(NEGATIVE, "positive")
    vocabulary = {
        s: {w for r in toys.TRAIN if r.style == s for w in r.text.split()} for s in toys.STYLES
    }
    only_positive = vocabulary["positive"] - vocabulary["negative"]
    assert np.mean([bool(only_positive & set(r.text.split())) for r in rewrites]) > 0.8
    kept = [np.mean([word in r.text.split() for word in r.source.split()]) for r in rewrites]
    assert np.mean(kept) > 0.65


def generator_in_memory(run):
    """As training leaves it. A loaded one has no network that could be saved again."""
    stored = load_model(Location.of(run))[0]
    model = stored.untrained(stored.settings, Run(Location.of(run)).store)[0]
    model.network, model.targets = network.load(run / "model" / network.FOLDER), stored.targets
    return model


@pytest.mark.parametrize("method", METHODS)
def test_output_is_the_same_alone_in_a_batch_and_after_loading(method, request, tmp_path):
    if method in WORD_METHODS:
        model, texts, to = toys.trained(method), NEGATIVE, "positive"
    else:
        model, to = generator_in_memory(request.getfixturevalue("generator")), "polite"
        texts = [source for source, _ in toy_pairs.PAIRS[:40]]
    together = Rewriter(model).transfer(texts, to)
    save_model(model, {}, Location.of(tmp_path / "model"))
    loaded = raytst.load(tmp_path / "model", device="cpu")
    alone = [loaded.transfer([text], to)[0] for text in texts]
    assert np.mean([bool(r.edits) for r in together]) > 0.8
    assert [r.edits for r in alone] == [r.edits for r in together]
    assert [r.score for r in alone] == pytest.approx([r.score for r in together], abs=2e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_training_changes_every_trainable_tensor_and_no_frozen_one(form, dtype):
    batch, before = toys.masked_examples(form, toys.DEV).batch(np.arange(16)), snapshot(form)
    for phase in form.phases(100):
        step = Step(replace(phase, weight_decay=0), torch.device("cpu"), dtype, 1)
        for _ in range(2):  # a head that starts at zero passes no gradient back at first
            step(batch, rate=1e-2)
    trainable = {name for name, tensor in form.named_parameters() if tensor.requires_grad}
    assert {n for n, t in snapshot(form).items() if not torch.equal(t, before[n])} == trainable
    assert not any(name.startswith("helpers.") for name in trainable)
    assert all(parameter.grad is None for parameter in form.helpers.parameters())


def test_off_the_cpu_no_loss_reads_a_value_on_the_host(form):
    """Tensors on the meta device have no values, so whatever would wait for a GPU fails."""
    if getattr(form, "reranker", None):
        # transformers reads a mask on the host, once a pass, so it is given none.
        form.reranker.encoder.model.register_forward_pre_hook(
            lambda _, args, kwargs: (args, kwargs | {"attention_mask": None}), with_kwargs=True
        )
    batch = toys.masked_examples(form, toys.DEV).batch(np.arange(16))
    batch = replace(batch, **{name: tensor.to("meta") for name, tensor in batch._tensors()})
    for phase in form.to("meta").phases(100):
        sum(loss.total for loss in phase.losses(batch).values()).backward()
        assert all(parameter.grad.is_meta for parameter in phase.parameters)


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].paper])
def test_the_paper_preset_trains_and_rewrites(method):
    model = toys.untrained(method, "paper", max_steps=3, batch_size=8)
    position = Loop(model, toys.masked_examples(model, toys.DEV), 0).fit(model.phases(100))
    assert position.history[-1]["losses"].keys() >= {"style"}
    assert "$12" in Rewriter(model).transfer("The soup was cold at $12.", "positive")[0].text


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_trains_and_rewrites_on_a_gpu(form, precision):
    data = toys.masked_examples(form, toys.DEV)
    Loop(form.cuda(), data, 0, precision=precision).fit(form.phases(100))
    assert "$12" in Rewriter(form).transfer("The soup was cold at $12.", "positive")[0].text


@pytest.mark.gpu
def test_a_step_on_a_gpu_never_waits_for_it(form):
    device, data = torch.device("cuda"), toys.masked_examples(form, toys.DEV)
    for phase in form.to(device).phases(100):
        step = Step(phase, device, choose_dtype("auto", device), 1)
        step(data.batch(np.arange(16)).to(device), 1e-3)
        torch.cuda.set_sync_debug_mode("error")
        try:
            losses = step(data.batch(np.arange(16, 32)).to(device), 1e-3)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert all(loss.isfinite() for loss in losses.values())


@pytest.mark.parametrize("method", WORD_METHODS)
def test_with_many_styles_every_other_one_is_a_target(method):
    model = toys.untrained(method, styles=list("abcd"))
    assert set(model.other_styles(torch.full([200], 2)).tolist()) == {0, 1, 3}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lamda_eps": 1}, "Did you mean 'lambda_eps'?"),
        ({"epochs": "many"}, "epochs='many'"),
        ({"learning_rate": "nan"}, "finite"),
        ({"width": 100}, "multiple of heads"),
    ],
)
def test_bad_settings(values, message):
    with pytest.raises(UserError, match=message):
        settings_for("samlm", "fast", values)
