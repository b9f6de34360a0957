"""Train a method from a run's stages. This runs on Ray's workers."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch

from raytst.errors import RaytstError
from raytst.evaluation.items import Item, rewrite_items
from raytst.evaluation.judges import Judges
from raytst.evaluation.scores import quick_scores
from raytst.evaluation.usable import dev_share
from raytst.methods import method_named
from raytst.model_folder import is_model, save_model
from raytst.quality.estimate import Case
from raytst.quality.estimator import Estimator
from raytst.quality.stages import estimator_files
from raytst.rewriter import Rewriter
from raytst.runs.folder import METRICS
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.training.loop import Hooks, Loop
from raytst.training.phase import Phase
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
        judged: dict[Case, float] = {}  # checkpoints share many of their rewrites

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
            return scores | dev_share(estimator(), items, outputs, show, judged)

        def write_metrics(position: Position) -> None:
            lines = "".join(json.dumps(record) + "\n" for record in position.history)
            (self.folder / METRICS).write_bytes(lines.encode())

        def stop() -> bool:
            return time.time() > self.deadline or (self.folder / STOP).exists()

        loop = Loop(
            model,
            examples,
            settings.seed,
            Hooks(),
            self.folder / CHECKPOINT,
            settings.checkpoint_every,
            settings.precision,
        )
        phases = [replace(p, micro_batch=settings.micro_batch) for p in model.phases(len(examples))]
        phases = phases if settings.batch_size else loop.grown(phases)
        progress = ProgressFile(self.folder, phases, _coverage(phases, len(examples)))
        loop.hooks = Hooks(validate, plan.run.objective, progress, write_metrics, report, stop)
        try:
            position = loop.fit(phases)
        except torch.OutOfMemoryError:
            raise RaytstError(
                "the GPU ran out of memory. Add --resume and a smaller --set micro_batch=N: a "
                "worker then takes its share of a batch in parts of N rows."
            ) from None
        if loop.rank == 0 and not self.done:
            save_model(model, position.best, self.model, quality())


def _coverage(phases: Sequence[Phase], rows: int) -> str:
    """What the user is told of a schedule that does not reach every row."""
    main = max(phases, key=lambda phase: (phase.validations > 0, phase.steps))
    if (seen := main.steps * main.batch_size / rows) > 0.95:
        return ""
    return (
        f"The {main.name} phase sees {seen:.0%} of the {rows:,} training rows. For more, raise "
        "epochs or budget."
    )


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
