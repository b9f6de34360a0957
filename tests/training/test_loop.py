import itertools
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing

from raytst.errors import DivergedError
from raytst.storage import Location
from raytst.training.loop import Hooks, Loop
from raytst.training.progress import ProgressFile
from raytst.training.state import snapshot
from tests import toys

assert_same = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-6)


def fit(hooks=None, rate=None, **options):
    model = toys.untrained("samlm", max_steps=25, dropout=0.1)
    phases = [replace(p, learning_rate=rate or p.learning_rate) for p in model.phases(1500)]
    position = Loop(model, toys.masked_examples(model), 0, hooks or Hooks(), **options).fit(phases)
    return snapshot(model), position


def test_an_epoch_has_every_row_once():
    plan = toys.examples(toys.TRAIN).plan(64, [0])
    assert sorted(np.concatenate(list(itertools.islice(plan, 1500 // 64)))) == list(range(1500))


@pytest.mark.parametrize("dies_at", [20, 35])
def test_a_resumed_run_repeats_only_what_was_not_saved_and_ends_the_same(tmp_path, dies_at):
    def die(phase, done, total):
        if done >= dies_at:
            raise KeyboardInterrupt

    options = {"checkpoint": Location.of(tmp_path / "state"), "checkpoint_every": 0}
    with pytest.raises(KeyboardInterrupt):
        fit(Hooks(progress=die), **options)
    seen, all_seen = [], []
    resumed, _ = fit(Hooks(progress=lambda phase, done, total: seen.append(done)), **options)
    unbroken, _ = fit(Hooks(progress=lambda phase, done, total: all_seen.append(done)))
    assert seen == [done for done in all_seen if done >= dies_at] != all_seen
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


def test_the_best_weights_on_dev_are_kept_and_only_the_last_phase_is_reported():
    model = toys.untrained("samlm", max_steps=8)
    scores, seen, judged = iter([1, 2, 9, 3, 4, 5]), [], []

    def validate():
        seen.append(snapshot(model))
        return {"joint": next(scores)}

    hooks = Hooks(validate, report=lambda record, forecast: forecast and judged.append(record))
    position = Loop(model, toys.masked_examples(model), 0, hooks).fit(model.phases(1500))
    assert position.best == {"joint": 9}
    torch.testing.assert_close(snapshot(model), seen[2], rtol=0, atol=0)
    assert [record["dev"]["joint"] for record in judged] == [9, 3, 4]


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(DivergedError, match=r"reconstruction loss is nan .* Lower the learning"):
        fit(rate=1e30)


def test_a_stop_ends_training_with_a_scored_model():
    _, position = fit(Hooks(lambda: {"joint": 1.0}, stop=lambda: True))
    assert position.history[-1]["step"] == 10
    assert position.best == {"joint": 1.0}


def gradients(method, rank, world, rows=15, parts=1):
    """One step of each phase without randomness, so that only the batch's split can matter."""
    fixed = {"samlm": {"keep_masks": 1, "random_masks": 0}, "racoln": {"noise": 0}}
    model, found = toys.untrained(method, **fixed.get(method, {})), []
    examples = toys.masked_examples(model, toys.DEV[:rows])
    gap_of_one = mock.patch("torch.Tensor.geometric_", lambda tensor, _: tensor.fill_(2))
    with mock.patch("torch.rand_like", torch.zeros_like), gap_of_one:
        for phase in model.phases(1500):
            one = {"steps": 1, "learning_rate": 0, "clip": 1e9, "batch_size": rows}
            phase = replace(phase, micro_batch=-(-rows // (world * parts)), **one)
            loop = Loop(model, examples, 0, precision="float32")
            assert (loop.rank, loop.world) == (rank, world)
            loop.fit([phase])
            found += [p.grad.clone() for p in phase.parameters if p.grad is not None]
    return found


def one_rank(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
    results = {method: gradients(method, rank, 2) for method in toys.WORD_METHODS}
    results["in parts"] = gradients("samlm", rank, 2, rows=13, parts=3)
    results["one row"] = gradients("samlm", rank, 2, rows=1)
    for name, changes in (("racoln", {}), ("samlm", {"variant": "ensemble", "batch_size": 2})):
        model = toys.untrained(name, max_steps=4, **changes)
        Loop(model, toys.masked_examples(model, toys.DEV), 0).fit(model.phases(100))
        results[f"{name} weights"] = snapshot(model)
    model = toys.untrained("samlm", max_steps=4)  # one rank has 3 rows in two parts, the other 2
    uneven = [replace(phase, batch_size=5, micro_batch=2) for phase in model.phases(100)]
    Loop(model, toys.masked_examples(model, toys.DEV), 0).fit(uneven)
    results["uneven weights"] = snapshot(model)
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_workers_match_one_on_the_joined_batch_and_stay_identical(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(one_rank, [tmp_path], nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for method in toys.WORD_METHODS:
        joined, half = gradients(method, 0, 1), gradients(method, 0, 1, rows=8)
        assert_same(first[method], joined)
        assert max((a - b).abs().max() for a, b in zip(joined, half, strict=True)) > 1e-3
    assert_same(first["in parts"], gradients("samlm", 0, 1, rows=13))
    assert_same(first["one row"], gradients("samlm", 0, 1, rows=1))


@pytest.mark.parametrize("method", toys.WORD_METHODS)
def test_a_batch_in_parts_gives_the_gradient_of_the_whole(method):
    assert_same(gradients(method, 0, 1, parts=4), gradients(method, 0, 1))


def test_batches_grow_with_the_workers_that_began_and_leave_enough_steps(tmp_path):
    model, file = toys.untrained("samlm"), Location.of(tmp_path / "state")
    long = replace(model.phases(1500)[0], steps=1000, batch_size=256, learning_rate=1e-3)
    phases = [long, replace(long, steps=300), replace(long, steps=50)]

    def loop(world):
        started = {"is_initialized": lambda: True, "get_rank": int, "get_world_size": lambda: world}
        with mock.patch.multiple(dist, **started):
            return Loop(model, toys.examples(toys.DEV), 0, checkpoint=file)

    assert loop(4).grown(phases) == phases
    grown = loop(16).grown(phases)
    assert [(p.steps, p.batch_size) for p in grown] == [(250, 1024), (200, 384), (50, 256)]
    assert grown[0].learning_rate == 2e-3
    replace(loop(16).state, weights=snapshot(model)).save(file)
    assert loop(1).grown(phases) == grown
    assert grown[0].micro_batch == 256


def test_each_phase_has_its_own_progress(tmp_path):
    model, seen = toys.untrained("samlm", max_steps=8), []
    phases = model.phases(1500)
    file = ProgressFile(Location.of(tmp_path), phases)

    def progress(*where):
        file(*where)
        seen.append(file.file.read_json())

    Loop(model, toys.masked_examples(model), 0, Hooks(progress=progress)).fit(phases)
    for phase in phases:
        assert {"part": phase.name, "done": phase.steps, "total": phase.steps} in seen
