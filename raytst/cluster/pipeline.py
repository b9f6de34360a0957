"""From a corpus to a model: the order of the steps."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import ray

from raytst.cluster.nodes import bring_up, check_gpus, check_shared
from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity, Placement, is_private
from raytst.cluster.runtime import cluster_address, connect
from raytst.cluster.stages import prepare
from raytst.cluster.tracking import Tracker
from raytst.cluster.train import fit
from raytst.console import note, warn
from raytst.corpus.corpus import Corpus
from raytst.errors import full_disk_named
from raytst.evaluation.masking_study import study, study_stages
from raytst.evaluation.scores import collapses
from raytst.methods import method_named, settings_for
from raytst.methods.settings import Settings
from raytst.model_folder import copy_model, is_model, read_card
from raytst.quality.shipped import base_folder
from raytst.quality.stages import JUDGE_COPY, inherit_judge
from raytst.quality.training import JudgeJob
from raytst.runs.fitting import Job
from raytst.runs.folder import STUDY, Run
from raytst.runs.judging import starting_judge
from raytst.runs.objective import choose_objective
from raytst.runs.pairs import PairsJob
from raytst.runs.plan import PRETRAINED_ADVICE, Plan
from raytst.stages.base import ROWS
from raytst.stages.shards import write_rows
from raytst.storage import Location, locked


@contextlib.contextmanager
def working_on(
    run: Run,
    corpus: Corpus,
    request: dict[str, Any],
    resume: bool,
    placement: Placement,
) -> Iterator[tuple[Capacity, int]]:
    """Check the cluster, then claim the run and shard the corpus into it."""
    request = {"to": corpus.targets, "corpus": corpus.summary.fingerprint, **request}
    large = all(method_named(name).is_large for name in request.get("methods", ["samlm"]))
    rows = corpus.summary.training_rows
    run.check_free(request, resume)
    _describe(corpus)
    with connect(placement.address), full_disk_named(run.folder):
        capacity = Capacity.of_cluster(placement.max_gpus)
        wanted = capacity.workers(placement.workers, large, rows)
        capacity = bring_up(capacity, wanted, placement.workers or 1)
        capacity = check_gpus(capacity)
        check_shared(run.folder, capacity)
        with run.claimed(request, resume, corpus.name):
            run.store.add(ROWS, partial(write_rows, corpus))
            yield capacity, capacity.workers(placement.workers, large, rows)


@contextlib.contextmanager
def running(
    plans: list[Plan],
    corpus: Corpus,
    request: dict[str, Any],
    resume: bool,
    placement: Placement,
    quality: bool | None,
    tracker: Tracker,
) -> Iterator[tuple[Capacity, int]]:
    """What `train` and `sweep` share: the checks, the run, and every stage that its plans list."""
    run = plans[0].run
    for card in (plan.base_card for plan in plans):  # before anything is downloaded
        corpus.check_trainable(card.styles if card else ())
    corpus.check_targets()
    run.check_free({}, resume)
    on_cluster = not is_private() if ray.is_initialized() else cluster_address(placement.address)
    for plan in plans:
        plan.check(corpus, bool(on_cluster))
    if quality is None and corpus.name == "demo" and not run.request:
        quality = False  # the demo downloads nothing
    judge = cache(partial(starting_judge, corpus, plans))
    request = request | {
        "objective": choose_objective(quality, judge, run.request if resume else {})
    }
    with working_on(run, corpus, request, resume, placement) as (capacity, workers):

        def train_for_stage(method: str, settings: Mapping[str, Any], name: str) -> Location:
            plan = Plan(run, method, settings_for(method, "fast", settings))
            job = Job(plan, run.folder / name, is_teacher=True)
            wanted = capacity.workers(placement.workers, rows=corpus.summary.training_rows)
            train_jobs({name: job}, capacity, min(wanted, capacity.slots(now=True)), tracker)
            return job.model

        if not is_model(run.model):
            if plans[0].has_quality and not run.store.has(JUDGE_COPY):
                inherit_judge(run.store, judge())
            for plan in plans:
                plan.upgrade()
            prepare([plan.stages for plan in plans], run.store, capacity, train_for_stage)
        yield capacity, workers


def train(
    corpus: Corpus,
    run: Run,
    models: Mapping[str, tuple[str, Settings]],
    placement: Placement,
    resume: bool = False,
    track: str | None = None,
    quality: bool | None = None,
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
    jobs = {
        name: Job(Plan(run, *model), run.folder / name if len(models) > 1 else run.folder)
        for name, model in models.items()
    }
    plans, tracker = [job.plan for job in jobs.values()], Tracker(run, track)
    with running(plans, corpus, request, resume, placement, quality, tracker) as (
        capacity,
        workers,
    ):
        train_jobs(jobs, capacity, workers, tracker)
        if not is_model(run.model):
            best = max(jobs.values(), key=lambda job: read_card(job.model)[1].dev[run.objective])
            copy_model(best.model, run.model)
    advise(run)


def train_jobs(jobs: dict[str, Job], capacity: Capacity, workers: int, tracker: Tracker) -> None:
    if jobs := {name: job for name, job in jobs.items() if not job.done}:
        plans = [job.plan for job in jobs.values()]
        prepare([plan.stages for plan in plans], plans[0].run.store, capacity)
        share = capacity.share(workers)
        each = ", ".join(f"{count:g} {kind}" for kind, count in share.items())
        note(
            f"Training {', '.join(jobs)} on {workers} worker{'s' * (workers > 1)} with {each} each"
        )
        folders = {name: job.folder for name, job in jobs.items()}
        with tracker.following(jobs), watching(folders, tracker.update):
            fit(list(jobs.values()), workers, share)


def make_pairs(job: PairsJob, resume: bool, address: str | None) -> dict[str, Any]:
    with job.claimed(resume):
        if not job.store.has(job.stages["select"]):
            with connect(address):
                capacity = Capacity.of_cluster()
                check_shared(job.folder, capacity)
                prepare([job.stages], job.store, capacity)
        return job.write()


def train_judge(folder: Location, placement: Placement = Placement(), **options: Any) -> Location:
    """Train the judge on the package's ratings. Returns the folder of its adapter."""
    job = JudgeJob(folder / "base", folder, **options)
    with locked(folder), connect(placement.address):
        if not job.base.exists():
            with job.base.staged() as draft:
                base_folder().copy_to(Location.of(draft))
        capacity = Capacity.of_cluster(placement.max_gpus)
        workers = capacity.workers(placement.workers, large=True)
        with watching({"training": folder}):
            fit([job], workers, capacity.share(workers))
    return folder / "judge"


def study_masking(
    corpus: Corpus, run: Run, settings: Settings, address: str | None = None
) -> list[dict[str, Any]]:
    """A run of the same corpus gains the study, and lends it its stages."""
    corpus.check_trainable()
    corpus.check_targets()
    stages = study_stages(settings)
    request = run.request or {"command": "masking"}
    request = {name: value for name, value in request.items() if name != "corpus"}
    with working_on(run, corpus, request, True, Placement(address)) as (capacity, _):
        prepare([stages], run.store, capacity)
        (run.folder / STUDY).write_json(rows := study(stages, run.store))
        return rows


def advise(run: Run) -> None:
    card = read_card(run.model)[1]
    for problem in collapses(card.dev):
        warn(
            f"the model {problem} on dev. Add training rows, check with `raytst inspect` that "
            "the styles differ in their words, or train longer with --set budget=3."
            + f" {PRETRAINED_ADVICE}"
            * (not method_named(card.method).open_vocabulary)
        )


def _describe(corpus: Corpus) -> None:
    summary = corpus.summary
    sizes = ", ".join(f"{style} {counts['train']:,}" for style, counts in summary.styles.items())
    if corpus.paired:
        sizes = ", ".join(f"{n['train']:,} into {style}" for style, n in summary.pairs.items())
    note(f"Training {'pairs' if corpus.paired else 'rows'} of {corpus.name}: {sizes}")
    for reason, count in summary.skipped.items():
        note(f"Skipped {count:,} rows: {reason}")
    for warning in summary.warnings:
        warn(warning)
