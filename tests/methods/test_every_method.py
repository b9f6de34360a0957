import numpy as np
import pytest
import torch

import raytst
from raytst.errors import UserError
from raytst.methods import METHODS, settings_for
from raytst.rewriter import Rewriter
from raytst.training.loop import Loop, Step
from raytst.training.state import snapshot
from tests import toys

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
]


@pytest.mark.parametrize(
    ("method", "changes"), [*((m, {}) for m in METHODS), ("samlm", {"variant": "generational"})]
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


@pytest.mark.parametrize("method", METHODS)
def test_output_is_the_same_alone_in_a_batch_and_after_loading(method, models):
    together = Rewriter(toys.trained(method)).transfer(NEGATIVE, "positive")
    loaded = raytst.load(models(method), device="cpu")
    alone = [loaded.transfer([text], "positive")[0] for text in NEGATIVE]
    assert [r.edits for r in alone] == [r.edits for r in together]
    assert [r.score for r in alone] == pytest.approx([r.score for r in together], abs=2e-4)


@pytest.mark.parametrize(("method", "changes"), FORMS, ids=str)
def test_a_step_changes_every_trainable_tensor_and_no_frozen_one(method, changes):
    model = toys.untrained(method, **changes)
    batch, before = toys.marked(model, toys.DEV).batch(np.arange(16)), snapshot(model)
    Step(model.phases(100)[-1], torch.device("cpu"), torch.float32, 1)(batch, rate=1e-2)
    for name, tensor in snapshot(model).items():
        assert torch.equal(tensor, before[name]) == name.startswith("helpers."), name
    assert all(parameter.grad is None for parameter in model.helpers.parameters())


@pytest.mark.parametrize("method", METHODS)
def test_the_paper_preset_trains_and_rewrites(method):
    model = toys.untrained(method, "paper", max_steps=3, batch_size=8)
    position = Loop(model, toys.marked(model, toys.DEV), 0).fit(model.phases(100))
    assert position.history[-1]["losses"].keys() >= {"style"}
    assert "$12" in Rewriter(model).transfer("The soup was cold at $12.", "positive")[0].text


@pytest.mark.parametrize("method", METHODS)
def test_trains_in_bfloat16(method):
    model = toys.untrained(method, max_steps=2, batch_size=4)
    data, before = toys.marked(model, toys.DEV), snapshot(model)
    Loop(model, data, 0, precision="bfloat16").fit(model.phases(100))
    assert any(not torch.equal(before[name], tensor) for name, tensor in snapshot(model).items())


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize(("method", "changes"), FORMS, ids=str)
def test_trains_and_rewrites_on_a_gpu(method, changes, precision):
    model = toys.untrained(method, max_steps=3, **changes)
    data = toys.marked(model, toys.DEV)
    Loop(model.cuda(), data, 0, precision=precision).fit(model.phases(100))
    assert "$12" in Rewriter(model).transfer("The soup was cold at $12.", "positive")[0].text


@pytest.mark.parametrize("method", METHODS)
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
