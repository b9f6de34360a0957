"""Optuna's suggestions, and Tune's results, kept in step with the run's ledger."""

import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher
from ray.tune.search.optuna import OptunaSearch

from raytst.cluster.tracking import Tracker
from raytst.console import note
from raytst.errors import UserError
from raytst.runs.fitting import STOP, Job
from raytst.runs.ledger import Ledger, Trial
from raytst.runs.search import Clock, Dimension, Space, SweepSpec

_RANDOM_TRIALS = 4  # before Optuna models the results


class LedgerSearch(OptunaSearch):
    """Tries the defaults first, goes on with interrupted trials, and repeats no finished one."""

    def __init__(self, space: Space, ledger: Ledger, trials: int, deadline: float) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        known = {t["name"]: t for t in ledger.trials() if t["method"] == space.method}
        self._todo, self._first = _to_run(space, known.values(), trials), _name(space, 1)
        self._fixed = {self._first: space.defaults} | {n: t["values"] for n, t in known.items()}
        self._searched, self._ledger, self._deadline = space, ledger, deadline
        self._given: dict[str, dict[str, Any]] = {}  # values that Optuna did not suggest, by id
        super().__init__(
            {name: _distribution(dimension) for name, dimension in space.dimensions.items()},
            metric=ledger.run.objective,
            mode="max",
            # With the same seed, a resumed sweep would draw its first values again.
            sampler=optuna.samplers.TPESampler(
                seed=space.base.seed + len(known), n_startup_trials=_RANDOM_TRIALS
            ),
        )
        for trial in known.values():
            if trial["status"] != "running":
                self._tell_optuna(trial["values"], trial["dev"])

    @property
    def remaining(self) -> int:
        return len(self._todo)

    def suggest(self, trial_id: str) -> Any:
        if not self._todo or (time.time() > self._deadline and self._todo[0] != self._first):
            return Searcher.FINISHED
        name = self._todo.pop(0)
        if name in self._fixed:
            self._given[trial_id] = self._fixed[name]
        values = self._fixed.get(name) or super().suggest(trial_id)
        assert values is not None
        tried = [t["values"] for t in self._ledger.trials() if t["method"] == self._searched.method]
        if name not in self._fixed and values in tried and (grid := self._searched.grid()):
            super().on_trial_complete(trial_id, error=True)  # Optuna draws choices again
            if not (values := next((each for each in grid if each not in tried), None)):
                self._todo.clear()
                return Searcher.FINISHED
            self._given[trial_id] = values
        self._ledger.start(name, self._searched.method, values)
        method = self._searched.method
        return {"name": name, "method": method, "values": values, "deadline": self._deadline}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        failed = error or not result or result.get("status") == "failed"
        if trial_id not in self._given:
            super().on_trial_complete(trial_id, None if failed else result, failed)
        elif result and not failed:
            self._tell_optuna(self._given[trial_id], result)

    def _tell_optuna(self, values: dict[str, Any], scores: dict[str, Any]) -> None:
        if self.metric in scores and self._searched.holds(values):
            self.add_evaluated_point(values, scores[self.metric])


class MethodsInTurn(Searcher):
    """One method's search after another's, each with an equal share of the time that is left.

    A method starts once the one before has started its last trial, so that no CPU is idle.
    ASHA does the pruning, so Optuna is told only of a trial's last result.
    """

    def __init__(self, search: SweepSpec, ledger: Ledger, clock: Clock, at_once: int) -> None:
        super().__init__(ledger.run.objective, "max")
        self._search, self._ledger, self._clock, self._at_once = search, ledger, clock, at_once
        known = ledger.trials()
        left = [len(_to_run(space, known, search.trials)) for space in search.spaces]
        self._waiting = list(compress(search.spaces, left))
        self._current: LedgerSearch | None = None
        self._owners: dict[str, LedgerSearch] = {}
        self.remaining = sum(left)

    def suggest(self, trial_id: str) -> Any:
        if self._current and (config := self._current.suggest(trial_id)) != Searcher.FINISHED:
            self._owners[trial_id] = self._current
            return config
        if not self._waiting:
            return Searcher.FINISHED
        deadline, space = self._clock.after(1 / len(self._waiting)), self._waiting.pop(0)
        self._current = LedgerSearch(space, self._ledger, self._search.trials, deadline)
        trials = self._current.remaining
        note(f"Searching {space.method}: {trials} trials, {self._at_once} at a time")
        return self.suggest(trial_id)

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        self._owners.pop(trial_id).on_trial_complete(trial_id, result, error)

    def save(self, checkpoint_path: str) -> None:
        """The ledger is the checkpoint."""


def _to_run(space: Space, known: Iterable[Trial], trials: int) -> list[str]:
    ended = {trial["name"] for trial in known if trial["status"] != "running"}
    return [name for n in range(1, trials + 1) if (name := _name(space, n)) not in ended]


def _name(space: Space, number: int) -> str:
    return f"{space.method}-{number:02}"


def _distribution(dimension: Dimension) -> optuna.distributions.BaseDistribution:
    if isinstance(dimension, list):
        return optuna.distributions.CategoricalDistribution(dimension)
    if isinstance(dimension.low, int) and isinstance(dimension.high, int):
        return optuna.distributions.IntDistribution(dimension.low, dimension.high, dimension.log)
    return optuna.distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


class GentleAsha(FIFOScheduler):
    """ASHA for each method, which asks a poor trial to stop where Tune would kill it.

    A killed trial's Ray Train workers keep their CPUs for ever, unless the cluster has a
    dashboard and is the only Ray on its machine.
    """

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger
        self._of_method: dict[str, ASHAScheduler] = {}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        fresh = ASHAScheduler("checks", self._ledger.run.objective, "max", reduction_factor=2)
        asha = self._of_method.setdefault(trial.config["method"], fresh)
        asha.on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        asha = self._of_method[trial.config["method"]]
        if asha.on_trial_result(tune_controller, trial, result) == self.STOP:
            (self._ledger.folder(trial.config["name"]) / STOP).write_bytes(b"")
        return self.CONTINUE


@dataclass(eq=False)
class Recorder(tune.Callback):
    """Announces and tracks each trial, and writes down the failure of one that died."""

    ledger: Ledger
    announce: Callable[[Trial], None]
    tracker: Tracker
    job_of: Callable[[dict[str, Any]], Job]

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks. This one holds a terminal, and is never restored."""
        return {}

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        with contextlib.suppress(UserError):  # settings that clash: the trial fails, and says so
            self.tracker.start(trial.config["name"], self.job_of(trial.config))
        self.announce(self.ledger.read(trial.config["name"]))

    def on_trial_result(self, *arguments: Any, **info: Any) -> None:
        self.tracker.update()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.tracker.end(trial.config["name"], with_model=False)
        self.announce(self.ledger.read(trial.config["name"]))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """A trial catches its own exceptions, so its process must have died."""
        error = "its process on the head was killed, perhaps for lack of memory"
        self.ledger.update(trial.config["name"], status="failed", error=error)
        self.on_trial_complete(iteration, trials, trial)
