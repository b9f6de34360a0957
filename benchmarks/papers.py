"""The runs behind the table of the papers' claims. jobs/reproduce.py starts them.

A run trains several models of the `paper` presets from shared stages, each on one worker, side by
side. Its scores go to OUT/scores, and a run that has them is not repeated.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import ray

from benchmarks import markers
from raytst.api import open_corpus
from raytst.cluster.pipeline import running, study_masking
from raytst.cluster.progress import watching
from raytst.cluster.resources import Capacity, Placement
from raytst.cluster.runtime import connect
from raytst.cluster.tracking import Tracker
from raytst.cluster.train import fit
from raytst.corpus.lengths import implied_by
from raytst.evaluation.evaluator import Protocol, evaluate
from raytst.evaluation.models import MetricData
from raytst.methods import settings_for
from raytst.runs.fitting import Job, read_history
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.training.examples import Examples

SEEDS = (0, 1, 2)
_MARKER_EPOCHS = 1.5
GPU_SHARE = 0.25  # of one model: these are too small to keep a GPU busy
ABLATIONS = {
    "racoln": {},
    "racoln-reverse-attention": {"reverse_attention": False},
    "racoln-stylizer": {"stylizer": False},
    "racoln-content-loss": {"lambda_content": 0},
}
# Not the paper's: the marker of the `fast` preset, whose attention falls on the style's own words.
SHARP = {"racoln-sharp-marker": {"lambda_con": 10, "steer_marker": True}}
VARIANTS: dict[str, dict[str, str]] = {
    "samlm": {},
    "samlm-generational": {"variant": "generational"},
    "samlm-ensemble": {"variant": "ensemble"},
    "samlm-guide": {"critic": "guide"},  # not the paper's: it shows what the min-max game lacks
}
DISCOURSE = {
    "styles": {style: [style] for style in ("contradiction", "entailment")},
    "text_column": "sentence1+sentence2",
}
KEPT = ("accuracy", "self_bleu", "sentence_self_bleu", "ref_bleu", "perplexity", "copies")


@dataclass(frozen=True)
class Experiment:
    corpus: str
    models: Mapping[str, Mapping[str, Any]]  # their settings, by names that start with a method
    seed: int = 0
    reading: Mapping[str, Any] = field(default_factory=dict)

    def scores(self, corpus: str, folder: Location, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given` has settings for each method, over its preset."""
        opened, run, jobs = open_corpus(corpus, **self.reading), Run(folder), {}
        for name, own in self.models.items():
            method = name.partition("-")[0]
            values = {**implied_by(opened), **given.get(method, {}), **own, "seed": self.seed}
            jobs[name] = Job(
                Plan(run, method, settings_for(method, "paper", values)), folder / name
            )
        plans = [job.plan for job in jobs.values()]
        request = {
            "command": "train",
            "methods": [plan.method for plan in plans],
            "settings": {name: job.plan.settings.model_dump() for name, job in jobs.items()},
        }
        with running(plans, opened, request, True, Placement(), False, Tracker(run, None)) as found:
            capacity = found[0]
            share = {"CPU": 1.0} | ({"GPU": GPU_SHARE} if capacity.gpus else {})
            room = min(capacity.cpus, int(capacity.gpus / GPU_SHARE) or capacity.cpus)
            folders = {name: job.folder for name, job in jobs.items()}
            with watching(folders), ThreadPoolExecutor(room) as threads:
                list(threads.map(lambda job: fit([job], 1, share), jobs.values()))
        rows = evaluate(opened, [job.model.uri for job in jobs.values()], Protocol())
        return {
            "rows": opened.summary.training_rows,
            "classifier": rows[0]["signature"]["judge_test_accuracy"],
            "given": {plan.method: given.get(plan.method, {}) for plan in plans},
            "models": {
                name: {key: row.get(key) for key in KEPT}
                | {"intervals": {key: row["intervals"][key] for key in KEPT[:2]}}
                | {key: read_history(job.folder)[-1][key] for key in ("steps", "seconds")}
                for (name, job), row in zip(jobs.items(), rows, strict=True)
            },
        }


@dataclass(frozen=True)
class MaskingStudy:
    corpus: str

    def scores(self, corpus: str, folder: Location, given: Mapping[str, Any]) -> dict[str, Any]:
        settings = settings_for("samlm", "paper", given.get("samlm", {}))
        return {"rows": study_masking(open_corpus(corpus), Run(folder), settings)}


@dataclass(frozen=True)
class MarkerStudy:
    corpus: str
    part: Callable[[markers.Study], dict[str, Any]]
    seed: int = 0

    def scores(self, corpus: str, folder: Location, given: Mapping[str, Any]) -> dict[str, Any]:
        data = MetricData(opened := open_corpus(corpus))
        vocabulary, train, dev = data.encoded
        rows = [row for row in opened.rows() if row.split == "test"]
        styles = [data.styles.index(row.style) for row in rows]
        test = Examples.of([vocabulary.encode_text(row.text) for row in rows], styles)
        epochs = given.get("samlm", {}).get("classifier_epochs") or _MARKER_EPOCHS
        study = markers.Study(len(vocabulary), train, dev, test, self.seed, epochs)
        ray.cloudpickle.register_pickle_by_value(markers)  # other nodes may lack this folder
        with connect():
            task = ray.remote(num_gpus=GPU_SHARE * bool(Capacity.of_cluster().gpus))(self.part)
            return ray.get(task.remote(study))


EXPERIMENTS: dict[str, Experiment | MaskingStudy | MarkerStudy] = {
    "masking-0": MaskingStudy("yelp"),
    **{f"attributions-{s}": MarkerStudy("yelp", markers.Study.attributions, s) for s in SEEDS},
    "markers-0": MarkerStudy("yelp", markers.Study.markers),
    "racoln-yelp-0": Experiment("yelp", {**ABLATIONS, **SHARP}),
    **{f"racoln-yelp-{seed}": Experiment("yelp", ABLATIONS, seed) for seed in SEEDS[1:]},
    **{f"samlm-yelp-{seed}": Experiment("yelp", {"samlm": {}}, seed) for seed in SEEDS},
    "variants-0": Experiment("yelp", VARIANTS),
    "imdb-0": Experiment("imdb", {"samlm": {}, "racoln": {}}),
    "amazon-0": Experiment("amazon", {"samlm": {"lambda_con": 20}}),
    "snli-0": Experiment("snli", {"samlm": {"lambda_eps": 0.5}}, reading=DISCOURSE),
}
