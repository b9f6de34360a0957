"""A sweep: short training runs as Tune trials, and then the winner in full."""

import contextlib
import math
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from ray import tune
from ray.tune.execution import class_cache
from ray.tune.integration.ray_train import TuneReportCallback
from rich.live import Live

from raytst.cluster.failures import log_failure, one_line, root_cause
from raytst.cluster.nodes import bring_up
from raytst.cluster.pipeline import advise, running, train_jobs
from raytst.cluster.resources import ON_HEAD, Capacity, Placement, is_private
from raytst.cluster.runtime import changed
from raytst.cluster.searcher import GentleAsha, MethodsInTurn, Recorder
from raytst.cluster.stages import prepare
from raytst.cluster.tracking import Tracker
from raytst.cluster.train import fit, fit_in_task
from raytst.console import console, note, warn
from raytst.corpus.corpus import Corpus
from raytst.errors import RaytstError
from raytst.evaluation.evaluator import Protocol, evaluate
from raytst.evaluation.models import MetricData, metric_models
from raytst.model_folder import copy_model, is_model, read_card
from raytst.runs.defaults import IMPLIED
from raytst.runs.fitting import STOP, Job, read_history, tidy
from raytst.runs.folder import METRICS, Run
from raytst.runs.ledger import BEST, Ledger, Trial, changes, leaderboard
from raytst.runs.plan import Plan
from raytst.runs.search import Clock, SweepSpec

_SEARCH_SHARE = 0.6  # of a time budget; the rest is the winner's
_OVERHEAD = 60  # seconds to start a Ray Train run, and to score its model
_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # which prints a banner even when asked to be silent
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a failed trial has no score
}
# Tune gives trials a runtime environment, which their tasks inherit and which keeps those out of
# the processes that have already imported torch. A private Ray's workers have its variables anyway.
_NO_RUNTIME_ENV: dict[str, Any] = {"DEFAULT_ENV_VARS": {}, "ENV_VARS_TO_PROPAGATE": ()}


def sweep(
    corpus: Corpus,
    run: Run,
    search: SweepSpec,
    clock: Clock,
    placement: Placement,
    resume: bool,
    track: str | None,
    quality: bool | None = None,
) -> list[Trial]:
    ledger = Ledger(run)
    plans = [Plan(run, space.method, space.base) for space in search.spaces]
    tracker, request = Tracker(run, track), search.request()
    with running(plans, corpus, request, resume, placement, quality, tracker) as (
        capacity,
        workers,
    ):
        if not is_model(run.model):
            if clock.end < math.inf:
                metric_models(MetricData(corpus), Protocol.judge)  # now, so the end is foreseeable
            each = placement.workers or max(1, min(workers, capacity.slots() // search.trials))
            if not (run.folder / BEST).exists():
                capacity = bring_up(capacity, min(capacity.slots(), each * search.trials), each)
                _search(search, ledger, capacity, each, Clock(clock.after(_SEARCH_SHARE)), tracker)
            _train_winner(search, ledger, capacity, workers, clock, workers / each, tracker)
        for trial in ledger.trials():
            ledger.prune(trial["name"])
        if not run.scores.exists():
            _score_winner(corpus, run)
    advise(run)
    return ledger.trials()


def _search(
    search: SweepSpec,
    ledger: Ledger,
    capacity: Capacity,
    workers: int,
    clock: Clock,
    tracker: Tracker,
) -> None:
    at_once = max(1, min(search.trials, capacity.slots() // workers))
    searcher = MethodsInTurn(search, ledger, clock, at_once)
    if not searcher.remaining:
        return
    share = capacity.share(at_once * workers)
    spaces = {space.method: space for space in search.spaces}

    def job_of(config: dict[str, Any]) -> Job:
        settings = spaces[config["method"]].settings(config["values"], search.trial_budget)
        plan = Plan(ledger.run, config["method"], settings)
        return Job(plan, ledger.folder(config["name"]), config["deadline"])

    def trial(config: dict[str, Any]) -> None:
        name, started = config["name"], time.monotonic()
        try:
            job = job_of(config)
            prepare([job.plan.stages], ledger.run.store, capacity)
            if workers == 1:
                fit_in_task(job, share, tune.report)
            else:
                fit([job], workers, share, [TuneReportCallback()])
            status = "finished"
            if read_history(job.folder)[-1].get("ended_early"):
                status = "stopped" if (job.folder / STOP).exists() else "cut"
            result = {"status": status, "dev": read_card(job.model)[1].dev}
        except Exception as error:
            if not isinstance(root_cause(error), RaytstError):
                log_failure(ledger.folder(name), traceback.format_exc())
            result = {"status": "failed", "dev": {}, "error": one_line(error)}
        ledger.update(name, seconds=round(time.monotonic() - started), **result)
        tune.report({**result, **result["dev"]})  # type: ignore[dict-item]

    # The trial's driver only waits. If it held a CPU, its workers might never get theirs, and on
    # another node than the head it would be lost with that node.
    driver = tune.PlacementGroupFactory([{"CPU": 0, **ON_HEAD}])
    scratch = ledger.run.folder / "ray-tune"
    with (
        changed(os.environ, _TUNE_SETTINGS),
        changed(vars(class_cache), _NO_RUNTIME_ENV if is_private() else {}),
        tracker.following({}),
        _live(ledger) as announce,
    ):
        tune.Tuner(
            tune.with_resources(trial, driver),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=GentleAsha(ledger),
                num_samples=searcher.remaining,
                max_concurrent_trials=at_once,
                reuse_actors=True,  # a new one would import torch again
            ),
            run_config=tune.RunConfig(
                storage_path=scratch.path,
                storage_filesystem=scratch.filesystem,
                verbose=0,
                callbacks=[Recorder(ledger, announce, tracker, job_of)],
            ),
        ).fit()
    scratch.remove()


@contextlib.contextmanager
def _live(ledger: Ledger) -> Iterator[Callable[[Trial], None]]:
    """A table that redraws itself on a terminal, and a line for each event in a log."""
    live = Live(console=console(stderr=True), transient=True, auto_refresh=False)

    def announce(trial: Trial) -> None:
        ledger.write_table()
        if trial["status"] != "running":
            tidy(ledger.folder(trial["name"]))
        if sys.stderr.isatty():
            live.update(leaderboard(ledger.trials()), refresh=True)
        else:
            name = ledger.run.objective
            score = f"{name} {trial['dev'][name]:.1f}" if trial["dev"] else trial["error"]
            note(f"{trial['name']} {trial['status']}: {score or changes(trial)}")

    with live if sys.stderr.isatty() else contextlib.nullcontext():
        yield announce


def _train_winner(
    search: SweepSpec,
    ledger: Ledger,
    capacity: Capacity,
    workers: int,
    clock: Clock,
    speedup: float,
    tracker: Tracker,
) -> None:
    """Train the best trial's settings for as much of the full schedule as there is time for."""
    for trial in ledger.trials():
        if trial["status"] == "running":  # interrupted earlier, with no time now to go on
            ledger.update(trial["name"], status="stopped")
    run, best = ledger.run, ledger.trials()[0]
    ledger.write_table()
    if best["status"] not in ("finished", "cut"):
        error = next((trial["error"] for trial in ledger.trials() if trial["error"]), "")
        raise RaytstError(f"no trial finished, so there is no model. One failed with: {error}")
    space = next(space for space in search.spaces if space.method == best["method"])
    full = space.settings(best["values"])
    config = {"method": space.method, **full.model_dump(exclude_defaults=True), **best["values"]}
    config |= full.model_dump(include=IMPLIED)  # or `train` would choose these again
    (run.folder / BEST).write_bytes(yaml.safe_dump(config, sort_keys=False).encode())

    folder, decided = ledger.folder(best["name"]), run.folder / "winner.json"
    if not decided.exists():  # a resumed run must keep the schedule that it began with
        last = read_history(folder)[-1]
        needed = last["seconds"] * last["steps"] / last["step"] / search.trial_budget
        share = min(1.0, 0.8 * math.sqrt(speedup) * (clock.left - _OVERHEAD) / max(1.0, needed))
        decided.write_json({"trial": best["name"], "budget": share})
    share = decided.read_json()["budget"]
    if share < 1:
        warn(
            f"the time budget leaves the winner {max(share, search.trial_budget):.0%} of its "
            f"schedule at most. For all of it, use: raytst train --config {run.folder / BEST}"
        )
    plan = Plan(run, space.method, space.settings(best["values"], max(share, search.trial_budget)))
    winner = {"winner": Job(plan, run.folder, clock.end - _OVERHEAD / 3)}
    note(f"The winner is {best['name']}: {changes(best)}")
    if share > search.trial_budget:
        return train_jobs(winner, capacity, workers, tracker)
    with tracker.following(winner):
        (run.folder / METRICS).write_bytes((folder / METRICS).read_bytes())
        copy_model(folder / "model", run.model)


def _score_winner(corpus: Corpus, run: Run) -> None:
    rows = evaluate(corpus, [run.model.uri], Protocol(), baselines=True)
    rows[0]["system"] = f"{read_card(run.model)[1].method} (winner)"
    run.scores.write_json(rows)
