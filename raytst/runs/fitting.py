"""Train a method from a run's stages. This runs on Ray's workers."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch

from raytst.evaluation.items import Item, rewrite_items
from raytst.evaluation.judges import Judges
from raytst.evaluation.scores import quick_scores
from raytst.evaluation.usable import dev_share
from raytst.methods import method_named
from raytst.model_folder import is_model, save_model
from raytst.quality.estimator import Estimator
from raytst.quality.stages import estimator_files
from raytst.rewriter import Rewriter
from raytst.runs.folder import METRICS
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.training.loop import Hooks, Loop
from raytst.training.progress import PROGRESS, ProgressFile
from raytst.training.state import Position

CHECKPOINT = "checkpoint.safetensors"
STOP = "stop"  # a file in a job's folder that asks it to end now
_DEV_CHUNK = 100  # sentences between two reports of progress


@dataclass(frozen=True)
class Job:
    """One model to train. Its folder gets a checkpoint, the metrics, and at last `model`."""

    plan: Plan
    folder: Location
    deadline: float = math.inf
    teaches: bool = False  # if so it writes every style, whichever the run is to learn

    @property
    def model(self) -> Location:
        return self.folder / "model"

    @property
    def done(self) -> bool:
        return is_model(self.model)

    def run(self, device: torch.device, report: Callable[[dict[str, Any], bool], None]) -> None:
        """Every rank calls this. Rank 0 alone scores and writes."""
        plan, settings = self.plan, self.plan.settings
        torch.manual_seed(settings.seed)
        model, examples = method_named(plan.method).untrained(settings, plan.run.store)
        model.targets = model.targets or (None if self.teaches else plan.run.store.targets)
        model.to(device)
        phases = model.phases(len(examples))
        progress = ProgressFile(self.folder, phases)

        @cache
        def dev() -> tuple[list[Item], Judges]:
            return plan.dev_items(), plan.judges()

        @cache
        def quality() -> dict[str, bytes]:
            return estimator_files(plan.run.store) if plan.has_quality else {}

        @cache
        def estimator() -> Estimator:
            return Estimator(quality(), model.styles, device)

        def validate() -> dict[str, float]:
            items, judges = dev()
            rewriter, outputs = Rewriter(model), list[str]()
            for start in range(0, len(items), _DEV_CHUNK):
                progress.write("scoring on dev", start, len(items))
                outputs += (r.text for r in rewrite_items(rewriter, items[start:][:_DEV_CHUNK]))
            progress.write("scoring on dev", len(items), len(items))
            scores = quick_scores(items, outputs, judges)
            if not plan.has_quality:
                return scores
            show = partial(progress.write, "estimating quality")
            return scores | dev_share(estimator(), items, outputs, show)

        def write_metrics(position: Position) -> None:
            lines = "".join(json.dumps(record) + "\n" for record in position.history)
            (self.folder / METRICS).write_bytes(lines.encode())

        def stop() -> bool:
            return time.time() > self.deadline or (self.folder / STOP).exists()

        hooks = Hooks(validate, plan.run.objective, progress, write_metrics, report, stop)
        loop = Loop(
            model,
            examples,
            settings.seed,
            hooks,
            self.folder / CHECKPOINT,
            settings.checkpoint_every,
            settings.precision,
        )
        position = loop.fit(phases)
        if loop.rank == 0 and not self.done:
            save_model(model, position.best, self.model, quality())


def tidy(folder: Location) -> None:
    for name in (CHECKPOINT, PROGRESS):
        (folder / name).remove()


def flat_metrics(record: dict[str, Any]) -> dict[str, Any]:
    """A record of metrics.jsonl as Ray Train, Tune and the trackers take it."""
    losses = {f"loss/{name}": value for name, value in record["losses"].items()}
    return {"step": record["step"], **losses, **record.get("dev", {})}


def read_history(folder: Location) -> list[dict[str, Any]]:
    file = folder / METRICS
    return [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []
