"""Train a method from a run's stages. This runs on Ray's workers."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

import torch

from raytst.errors import RaytstError, UserError
from raytst.evaluation.items import Item, rewrite_items
from raytst.evaluation.models import MetricModels
from raytst.evaluation.scores import quick_scores
from raytst.evaluation.usable import dev_share
from raytst.methods import method_named
from raytst.model_folder import is_model, save_model
from raytst.quality.base import Judge
from raytst.quality.judge import open_judge
from raytst.quality.stages import ADAPTED_JUDGE
from raytst.rewriter import Rewrite, Rewriter
from raytst.rewriter.engine import Engine
from raytst.runs.folder import METRICS
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.training.loop import Hooks, Loop
from raytst.training.phase import Phase
from raytst.training.precision import choose_dtype
from raytst.training.progress import PROGRESS, ProgressFile
from raytst.training.state import Position

CHECKPOINT = "checkpoint.safetensors"
STOP = "stop"  # a file in a job's folder that asks it to end now
_DEV_CHUNK = 100  # sentences between two reports of progress


class Trainable(Protocol):
    """What Ray Train's workers can be given."""

    @property
    def folder(self) -> Location: ...

    @property
    def done(self) -> bool: ...

    def run(self, device: torch.device, report: Callable[[dict[str, Any], bool], None]) -> None: ...


@dataclass(frozen=True)
class Job:
    """One model to train. Its folder gets a checkpoint, the metrics, and at last `model`."""

    plan: Plan
    folder: Location
    deadline: float = math.inf
    is_teacher: bool = False  # if so it writes every style, whichever the run is to learn

    @property
    def model(self) -> Location:
        return self.folder / "model"

    @property
    def done(self) -> bool:
        return is_model(self.model)

    def run(self, device: torch.device, report: Callable[[dict[str, Any], bool], None]) -> None:
        """Every rank calls this. Rank 0 alone scores and writes."""
        plan, settings, store = self.plan, self.plan.settings, self.plan.run.store
        torch.manual_seed(settings.seed)
        model, examples = method_named(plan.method).untrained(settings, store)
        model.targets = model.targets or (None if self.is_teacher else store.targets)
        try:
            model.to(device)
        except torch.OutOfMemoryError:
            raise RaytstError(
                "the model's weights alone do not fit the GPU's free memory. Add --resume on a "
                "freer or larger GPU, or start a new run with a smaller model."
            ) from None
        judge_files = store.files(ADAPTED_JUDGE) if plan.has_quality else None

        @cache
        def dev() -> tuple[list[Item], MetricModels, Judge | None]:
            judge = open_judge(judge_files, device) if judge_files else None
            return plan.dev_items(), plan.metric_models(), judge

        def validate() -> dict[str, float]:
            items, metrics, judge = dev()
            engine = Engine.of(model, None if model.has_classifier else judge)
            rewrites: list[Rewrite] = []
            for start in range(0, len(items), _DEV_CHUNK):
                progress.write("scoring on dev", start, len(items))
                rewrites += rewrite_items(Rewriter(engine), items[start:][:_DEV_CHUNK])
            scores = quick_scores(items, [rewrite.text for rewrite in rewrites], metrics)
            scores |= dev_share(judge, items, rewrites) if judge else {}
            progress.write("scoring on dev", len(items), len(items))
            return scores

        def write_metrics(position: Position) -> None:
            lines = "".join(json.dumps(record) + "\n" for record in position.history)
            (self.folder / METRICS).write_bytes(lines.encode())

        def stop() -> bool:
            return time.time() > self.deadline or (self.folder / STOP).exists()

        precision = settings.precision
        if choose_dtype(precision, device, model.float16_safe) == torch.float32:
            precision = "float32"
        loop = Loop(
            model,
            examples,
            settings.seed,
            Hooks(),
            self.folder / CHECKPOINT,
            settings.checkpoint_every,
            precision,
        )
        phases = [replace(p, micro_batch=settings.micro_batch) for p in model.phases(len(examples))]
        phases = phases if settings.batch_size else loop.grown(phases)
        progress = ProgressFile(self.folder, phases, _coverage(phases, len(examples)))
        loop.hooks = Hooks(validate, plan.run.objective, progress, write_metrics, report, stop)
        try:
            position = loop.fit(phases)
            if not (position.ended_early or self.done) and (extra := model.last_phase(store)):
                last = [replace(extra[1], micro_batch=settings.micro_batch)]
                hooks = Hooks(progress=ProgressFile(self.folder, last))
                Loop(model, extra[0], settings.seed, hooks, precision=precision).fit(last)
        except torch.OutOfMemoryError:
            raise RaytstError(
                "the GPU ran out of memory. Add --resume and a smaller --set micro_batch=N: a "
                "worker then takes its share of a batch in parts of N rows."
            ) from None
        if loop.rank == 0 and not self.done:
            save_model(model, position.best, self.model, judge_files)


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
    """A last line that was cut short, as by an interrupted copy, is left out."""
    file, records = folder / METRICS, []
    lines = file.read_bytes().splitlines() if file.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            records.append(json.loads(line))
        except ValueError:
            if number < len(lines):
                raise UserError(
                    f"{file}, line {number}: is damaged. Restore it from a copy."
                ) from None
    return records
