"""From a corpus to a model: the order of the steps."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity, check_shared
from raytst.cluster.runtime import connect
from raytst.cluster.stages import prepare
from raytst.cluster.train import fit
from raytst.console import note, warn
from raytst.corpus.corpus import Corpus
from raytst.evaluation.scores import collapses
from raytst.methods.settings import Settings
from raytst.model_folder import copy_model, is_model, read_card
from raytst.runs.fitting import Job, check_encoder
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.runs.shards import write_rows
from raytst.runs.study import study_plans, write_study


@contextlib.contextmanager
def working_on(
    run: Run,
    corpus: Corpus,
    request: dict[str, Any],
    resume: bool,
    address: str | None,
    workers: int | None,
) -> Iterator[tuple[Capacity, int]]:
    """Check all that can be checked, then claim the run and shard the corpus into it."""
    corpus.check_trainable()
    request = {"corpus": corpus.summary.fingerprint, **request}
    run.check_free(request, resume)
    _describe(corpus)
    with connect(address):
        capacity = Capacity.of_cluster()
        workers = capacity.workers(workers)
        check_shared(run.folder, capacity)
        with run.claimed(request, resume, corpus.name):
            run.rows.build(partial(write_rows, corpus.rows(), corpus.styles))
            yield capacity, workers


def train(
    corpus: Corpus,
    run: Run,
    models: Mapping[str, tuple[str, Settings]],
    workers: int | None = None,
    resume: bool = False,
    address: str | None = None,
) -> None:
    """Train each named method and settings.

    Several models share the run's stages, each in a folder of its name, and the best on dev
    becomes the run's own.
    """
    request = {
        "command": "train",
        "methods": [method for method, _ in models.values()],
        "settings": {name: settings.model_dump() for name, (_, settings) in models.items()},
    }
    jobs = [
        Job(Plan(run, *model), run.folder / name if len(models) > 1 else run.folder)
        for name, model in models.items()
    ]
    for job in jobs:
        check_encoder(job.plan)
    with working_on(run, corpus, request, resume, address, workers) as (capacity, workers):
        train_jobs(jobs, capacity, workers)
        if not is_model(run.model):
            best = max(jobs, key=lambda job: read_card(job.model)[1].dev["joint"])
            copy_model(best.model, run.model)
    advise(run)


def train_jobs(jobs: Sequence[Job], capacity: Capacity, workers: int) -> None:
    if jobs := [job for job in jobs if not job.done]:
        prepare([job.plan for job in jobs], capacity)
        share = capacity.share(workers)
        each = ", ".join(f"{count:g} {kind}" for kind, count in share.items())
        names = [job.folder.name if jobs[1:] else job.plan.method for job in jobs]
        note(
            f"Training {', '.join(names)} on {workers} worker{'s' * (workers > 1)} with {each} each"
        )
        with watching({name: job.folder for name, job in zip(names, jobs, strict=True)}):
            fit(jobs, workers, share)


def study_masking(
    corpus: Corpus, run: Run, settings: Settings, address: str | None = None
) -> list[dict[str, Any]]:
    """A run of the same corpus gains the study, and lends it its stages."""
    plans = study_plans(run, settings)
    request = run.manifest["request"] if run.exists else {"command": "masking"}
    request = {name: value for name, value in request.items() if name != "corpus"}
    with working_on(run, corpus, request, True, address, None) as (capacity, _):
        prepare(plans, capacity)
        return write_study(plans)


def advise(run: Run) -> None:
    for problem in collapses(read_card(run.model)[1].dev):
        warn(
            f"the model {problem} on dev. Add training rows, check with `raytst inspect` that "
            "the styles differ in their words, or train longer with --set budget=3."
        )


def _describe(corpus: Corpus) -> None:
    summary = corpus.summary
    sizes = ", ".join(f"{style} {counts['train']:,}" for style, counts in summary.styles.items())
    note(f"Training rows of {corpus.name}: {sizes}")
    for reason, count in summary.skipped.items():
        note(f"Skipped {count:,} rows: {reason}")
    for warning in summary.warnings:
        warn(warning)
