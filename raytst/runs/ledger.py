"""A sweep's trials, one folder each. This record, not Tune's, is what a sweep resumes from."""

from collections.abc import Sequence
from typing import Any

from rich.table import Table

from raytst.console import cell, table
from raytst.runs.folder import FAILURES, METRICS, Run
from raytst.storage import Location
from raytst.tables.writing import text_sink, write_delimited

TRIALS, BEST = "trials.csv", "best.yaml"
_RECORD = "trial.json"
_SCORES = ("usable", "joint", "accuracy", "self_bleu", "perplexity")

# Keys: name, method, values, status, dev, seconds, error. The status is running, finished,
# stopped (by ASHA), cut (by the time budget) or failed.
Trial = dict[str, Any]


class Ledger:
    def __init__(self, run: Run) -> None:
        self.run = run

    def folder(self, name: str) -> Location:
        return self.run.folder / "trials" / name

    def read(self, name: str) -> Trial:
        trial: Trial = (self.folder(name) / _RECORD).read_json()
        return trial

    def trials(self) -> list[Trial]:
        """Best first. One that ran its whole schedule ranks above any that did not."""
        folders = (self.run.folder / "trials").children()
        found = [self.read(folder.name) for folder in folders if (folder / _RECORD).exists()]
        order = ("finished", "cut", "stopped", "running", "failed")
        score = self.run.objective
        return sorted(found, key=lambda t: (order.index(t["status"]), -t["dev"].get(score, -1)))

    def start(self, name: str, method: str, values: dict[str, Any]) -> None:
        blank = {"status": "running", "dev": {}, "seconds": 0, "error": ""}
        trial = {"name": name, "method": method, "values": values} | blank
        (self.folder(name) / _RECORD).write_json(trial)

    def update(self, name: str, **changes: Any) -> None:
        (self.folder(name) / _RECORD).write_json(self.read(name) | changes)

    def prune(self, name: str) -> None:
        """Keep a trial's record, curves and tracebacks, and nothing that is large."""
        for child in self.folder(name).children():
            if child.name not in (_RECORD, METRICS, FAILURES):
                child.remove()

    def write_table(self) -> None:
        trials = self.trials()
        keys = list(dict.fromkeys(key for trial in trials for key in trial["values"]))
        head, scores = ["name", "method", "status"], scores_of(trials)
        rows = (
            [
                *(t[k] for k in head),
                *map(t["dev"].get, scores),
                *map(t["values"].get, keys),
                t["seconds"],
                t["error"],
            ]
            for t in trials
        )
        with (self.run.folder / TRIALS).staged() as draft, text_sink(draft, False) as sink:
            write_delimited(sink, [[*head, *scores, *keys, "seconds", "error"], *rows])


def changes(trial: Trial) -> str:
    return " ".join(f"{key}={cell(value)}" for key, value in trial["values"].items())


def scores_of(trials: Sequence[Trial]) -> Sequence[str]:
    """Those that a table shows, with the objective first."""
    return _SCORES if any("usable" in trial["dev"] for trial in trials) else _SCORES[1:]


def leaderboard(trials: Sequence[Trial]) -> Table:
    scores = scores_of(trials)
    rows = ([t["name"], t["status"], *map(t["dev"].get, scores), changes(t)] for t in trials)
    return table(["trial", "status", *scores, "settings"], rows)
