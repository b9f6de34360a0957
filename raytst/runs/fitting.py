"""Train a helper or a method from a run's stages. These run on Ray's workers."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from raytst.evaluation.items import Item, rewrite_items
from raytst.evaluation.judges import (
    Judges,
    fit_language_model,
    load_classifier,
    save_classifier,
    save_language_model,
)
from raytst.evaluation.scores import quick_scores
from raytst.methods import method_named
from raytst.methods.base import Method
from raytst.model_folder import is_model, save_model
from raytst.networks.pretrained import ASSETS, fetch_encoder
from raytst.rewriter import Rewriter
from raytst.runs.folder import METRICS, PROGRESS
from raytst.runs.plan import Plan
from raytst.runs.shards import read_split
from raytst.storage import Location
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.loop import Hooks, Loop
from raytst.training.state import Position

CHECKPOINT = "checkpoint.safetensors"
STOP = "stop"  # a file in a job's folder that asks it to end now


class ProgressFile:
    """Progress as a small file, which the driver can read from any node and any storage."""

    def __init__(self, folder: Location) -> None:
        self.file, self._written = folder / PROGRESS, -math.inf

    def __call__(self, phase: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._written > 1:
            self.file.write_json({"phase": phase, "done": done, "total": total})
            self._written = time.monotonic()


def build_classifier(plan: Plan, name: str, device: str) -> None:
    def make(folder: Location) -> dict[str, Any]:
        train, dev = (
            Examples.from_table(read_split(plan.tokens.files, s)) for s in ("train", "dev")
        )
        progress = ProgressFile(folder.parent)
        words = len(plan.vocabulary())
        classifier, scores = train_classifier(plan.specs[name], words, train, dev, progress, device)
        save_classifier(classifier, scores, folder)
        return scores

    plan.classifier(name).build(make)


def build_language_model(plan: Plan, device: str) -> None:
    def make(folder: Location) -> dict[str, Any]:
        train = Examples.from_table(read_split(plan.tokens.files, "train"))
        save_language_model(fit_language_model(train), folder)
        return {}

    plan.language_model.build(make)


def check_encoder(plan: Plan) -> None:
    """Before a run is made for it, since that run would refuse the corrected setting."""
    wanted = method_named(plan.method).pretrained(plan.settings)
    if wanted and plan.encoder and not plan.encoder.done:
        fetch_encoder(*wanted)


def build_encoder(plan: Plan) -> None:
    def make(folder: Location) -> dict[str, Any]:
        assert wanted
        for name, data in fetch_encoder(*wanted).items():
            (folder / name).write_bytes(data)
        return {}

    wanted = method_named(plan.method).pretrained(plan.settings)
    if plan.encoder:
        plan.encoder.build(make)


@dataclass(frozen=True)
class Job:
    """One model to train. Its folder gets a checkpoint, the metrics, and at last `model`."""

    plan: Plan
    folder: Location
    deadline: float = math.inf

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
        examples = Examples.from_table(read_split(plan.marks.files, "train"))
        model = self._untrained(examples).to(device)

        @cache
        def dev() -> tuple[list[Item], Judges]:
            return plan.dev_items(), plan.judges()

        def validate() -> dict[str, float]:
            items, judges = dev()
            outputs = [rewrite.text for rewrite in rewrite_items(Rewriter(model), items)]
            return quick_scores(items, outputs, judges)

        def write_metrics(position: Position) -> None:
            lines = "".join(json.dumps(record) + "\n" for record in position.history)
            (self.folder / METRICS).write_bytes(lines.encode())

        def stop() -> bool:
            return time.time() > self.deadline or (self.folder / STOP).exists()

        hooks = Hooks(validate, "joint", ProgressFile(self.folder), write_metrics, report, stop)
        loop = Loop(
            model,
            examples,
            settings.seed,
            hooks,
            self.folder / CHECKPOINT,
            settings.checkpoint_every,
            settings.precision,
        )
        position = loop.fit(model.phases(len(examples)))
        if loop.rank == 0 and not self.done:
            save_model(model, position.best, self.model)

    def _untrained(self, examples: Examples) -> Method[Any]:
        plan = self.plan
        files = (
            {f.name: f.read_bytes() for f in plan.encoder.files.children()} if plan.encoder else {}
        )
        assets = {name: files[name] for name in ASSETS if name in files}
        model = method_named(plan.method)(plan.settings, plan.vocabulary(), plan.styles, assets)
        for name, helper in model.helpers.items():
            helper.load_state_dict(load_classifier(plan.classifier(name).files).state_dict())
        model.begin(examples, files)
        return model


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
