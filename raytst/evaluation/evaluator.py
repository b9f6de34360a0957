"""Score any number of systems in one way, and say exactly how."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from raytst.console import warn
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Row
from raytst.errors import UserError, unknown
from raytst.evaluation import overlap, pretrained
from raytst.evaluation.items import Item, System, plain, test_items, with_targets
from raytst.evaluation.models import ARCHITECTURES, MetricData, metric_models
from raytst.evaluation.naturalness import Naturalness
from raytst.evaluation.scores import (
    RESAMPLES,
    Classify,
    Statistics,
    collapses,
    paired_p_value,
    resampled,
    statistics,
    totals,
    variety,
)
from raytst.evaluation.usable import chances, withholding
from raytst.model_folder import judge_folder, read_card
from raytst.quality.base import Judge
from raytst.quality.judge import LearntJudge
from raytst.storage import Location, PathLike
from raytst.training.precision import best_device

EXTRAS = ("naturalness", "overlap", "meteor", "embedding", "bertscore")
COPY, HUMAN = "(copy the input)", "(human reference)"


@dataclass(frozen=True)
class Protocol:
    """The choices that decide the figures."""

    judge: str = "bilstm"  # the flag --judge, which names the style classifier
    metrics: Collection[str] = ()
    language_model: str | None = None
    encoder: str = "FacebookAI/roberta-base"
    vectors: PathLike | None = None
    source: str | None = None
    to: str | None = None
    strength: float | None = None
    quality: bool = False  # whether models let their judge rank their candidates


def evaluate(
    corpus: Corpus, paths: Sequence[PathLike], protocol: Protocol, baselines: bool = False
) -> list[dict[str, Any]]:
    """One row for each system. Each is tested against the first."""
    for name in protocol.metrics:
        if name not in (*EXTRAS, "all"):
            raise unknown("metric", name, (*EXTRAS, "all"))
    if not paths:
        raise UserError("there is nothing to score. Give a model, or the prefix of some outputs.")
    systems = [System(path, corpus, protocol.to) for path in paths]
    for system in systems:
        if system.learnt_all and "test" in corpus.summary.made_splits:
            warn(
                f"{system.name} was trained with learn_all. If this is its corpus, it has learnt "
                "these test pairs, and its scores are too high. Give a corpus with a test file "
                "that it has not seen, or train with --set learn_all=false."
            )
    data = MetricData(corpus)
    items = test_items(corpus, data.styles, protocol.source, protocol.to, systems)
    entries = [
        (s.name, items, s.outputs(items, protocol.strength, protocol.quality)) for s in systems
    ]
    if baselines:
        entries.append((COPY, items, [item.text for item in items]))
    fewest = min(len(item.references) for item in items)
    if baselines and fewest:
        others = [replace(i, references=i.references[1:] if fewest > 1 else ()) for i in items]
        entries.append((HUMAN, others, [item.references[0] for item in items]))

    evaluator = Evaluator(corpus, data, protocol)
    evaluator.signature |= {"sentences": len(items), "references": fewest}
    targets = {item.target for item in items}
    judging = next((s for s in systems if s.has_quality and targets <= {*s.styles}), None)
    if judging and not protocol.quality:  # a search by the judge also finds the judge's mistakes
        model, card = read_card(judging.location)
        folder = judge_folder(model, card)
        evaluator.judge = LearntJudge.load(folder, best_device()) if folder else None
        evaluator.signature["usable"] = f"estimated by {card.id}"
    rows: list[dict[str, Any]] = []
    first: dict[str, np.ndarray] = {}
    for name, sources, outputs in entries:
        row, samples = evaluator.score(sources, outputs)
        tests = {
            metric: round(paired_p_value(samples[metric], first[metric]), 4)
            for metric in samples
            if metric in first
        }
        if name == HUMAN:  # it has one reference fewer, so those scores do not pair up
            tests = {m: p for m, p in tests.items() if "ref_" not in m and "bertscore" not in m}
        first = first or samples
        warnings = [] if name in (COPY, HUMAN) else list(collapses(row))
        rows.append({"system": name, **row, "p_values": tests, "warnings": warnings})
    return [row | {"signature": evaluator.signature} for row in rows]


class Evaluator:
    def __init__(self, corpus: Corpus, data: MetricData, protocol: Protocol) -> None:
        self.signature: dict[str, Any] = {"judge": protocol.judge}
        self.judge: Judge | None = None
        self._measures: list[Callable[[Sequence[Item], list[str]], Statistics]] = []
        wanted = EXTRAS if "all" in protocol.metrics else protocol.metrics
        self._add_measures(wanted, protocol)

        held = [row for row in corpus.rows() if row.split != "train"]
        self._classify: Classify
        if protocol.judge in ARCHITECTURES:
            self._models = metric_models(data, protocol.judge)
            self._classify = self._models.styles_of
        else:
            dev = with_targets((Row(*row[:4]) for row in held if row.split == "dev"), data.styles)
            self._classify = pretrained.PretrainedClassifier(protocol.judge, data.styles, dev)
            self._models = metric_models(data, "bilstm")
        if "naturalness" in wanted:
            natural = Naturalness(data, self._models)
            self._measures.append(lambda _, outputs: {"naturalness": natural(outputs)})
            self.signature["naturalness"] = (
                f"own classifier, {natural.dev_accuracy:.1f}% on dev; does not compare with "
                "the papers' figures"
            )

        test = [row for row in held if row.split == "test"]
        predicted = self._classify([row.text for row in test], [row.context for row in test])
        right = [style == row.style for style, row in zip(predicted, test, strict=True)]
        self.signature |= {
            "judge_test_accuracy": round(100 * sum(right) / len(right), 2),
            "judge_data": data.key,
            "language_model": "5-gram Kneser-Ney",
            "tokeniser": "raytst, lower-cased",
            "resamples": RESAMPLES,
            "versions": {name: version(name) for name in ("raytst", "sacrebleu", "torch")},
        }

    def _add_measures(self, wanted: Collection[str], protocol: Protocol) -> None:
        def sources(items: Sequence[Item]) -> list[str]:
            return [plain(item.text) for item in items]

        add = self._measures.append
        self._meteor = overlap.Meteor() if "meteor" in wanted else None
        if "overlap" in wanted:
            add(lambda items, outputs: overlap.rouge_and_cider(outputs, sources(items)))
        if "embedding" in wanted:
            vectors: overlap.Vectors = (
                overlap.vectors_from_file(Location.of(protocol.vectors))
                if protocol.vectors
                else pretrained.EncoderVectors(protocol.encoder)
            )
            add(lambda items, out: overlap.embedding_similarities(out, sources(items), vectors))
            self.signature["vectors"] = str(protocol.vectors or protocol.encoder)
        if "bertscore" in wanted:
            bert = pretrained.BertScore(protocol.encoder)
            self.signature["bertscore"] = f"{protocol.encoder}, layer {bert.layers}"

            def against(item: Item) -> list[str]:
                return [plain(text) for text in item.references or (item.text,)]

            add(lambda items, outputs: bert(outputs, [against(item) for item in items]))
        if protocol.language_model:
            model = pretrained.PretrainedLanguageModel(protocol.language_model)
            add(lambda _, outputs: {"pretrained_perplexity": model(outputs)})
            self.signature["pretrained_language_model"] = protocol.language_model

    def score(
        self, items: Sequence[Item], outputs: Sequence[str]
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The scores, and their bootstrap samples."""
        stats = statistics(items, outputs, self._models, self._classify)
        alike = [plain(output) for output in outputs]
        for measure in self._measures:
            stats |= measure(items, alike)
        if self.judge:
            stats["usable"] = chances(self.judge, items, outputs)
        scores = totals(stats) | variety(items, outputs)
        if self._meteor:
            scores["meteor"] = self._meteor(alike, [plain(item.text) for item in items])
        samples = resampled(stats)
        directions = np.array([f"{item.style} -> {item.target}" for item in items])
        row: dict[str, Any] = {name: round(value, 3) for name, value in scores.items()}
        row |= {name: row.get(name) for name in ("ref_bleu", "sentence_ref_bleu")}
        row["directions"] = {
            str(name): round(float(stats["accuracy"][directions == name].mean()), 3)
            for name in np.unique(directions)
        }
        row["intervals"] = {
            name: np.percentile(values, [2.5, 97.5]).round(3).tolist()
            for name, values in samples.items()
        }
        if self.judge:
            row["withholding"] = withholding(stats["usable"])
        return row, samples
