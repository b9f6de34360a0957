"""The masking study: SA-MLM's Table 2 and Figure 3, for any corpus."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from raytst.evaluation.models import DEV_CLASSIFIER
from raytst.evaluation.scores import bleu_counts, corpus_bleu
from raytst.methods.word.samlm.masking import attention_surplus
from raytst.methods.word.samlm.method import Samlm
from raytst.networks.attribution import ATTRIBUTIONS
from raytst.stages.base import Store
from raytst.stages.helpers import TrainedClassifier
from raytst.stages.shards import read_split
from raytst.text.vocabulary import MASK, UNKNOWN
from raytst.training.examples import Examples

LAMBDAS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)


def study_stages(settings: Any) -> dict[str, Any]:
    """A style classifier, and the test split with each kind of attribution."""
    tokens = Samlm.stages(settings)["tokens"]
    stages = {"tokens": tokens, "classifier": TrainedClassifier(tokens, DEV_CLASSIFIER)}
    for name in ATTRIBUTIONS:
        variant = settings.model_copy(update={"attribution": name, "steer_marker": False})
        masks = replace(Samlm.stages(variant)["masks"], split="test")
        stages |= {f"marker for {name}": masks.marker, name: masks}
    return stages


def study(stages: dict[str, Any], store: Store) -> list[dict[str, Any]]:
    """How often a classifier still finds the style in masked text, and how much text is left."""
    classifier, rows = stages["classifier"].load(store), []
    for attribution in ATTRIBUTIONS:
        table = read_split(store.files(stages[attribution]), "test").drop_columns(["marks"])
        examples = Examples.from_table(table.rename_columns({"scores": "marks"}))
        batch = examples.batch(np.arange(len(examples)))
        assert batch.style_mask is not None
        spans = list(zip(batch.offsets.tolist(), batch.lengths.tolist(), strict=True))
        cases = [(attribution, value) for value in LAMBDAS]
        for name, lambda_eps in cases + [("none", torch.inf)] * (attribution == ATTRIBUTIONS[-1]):
            mask = attention_surplus(batch.style_mask, batch.text.sum(1), lambda_eps)
            # The classifier has never seen a mask, so it gets an unknown word in its place.
            hidden, masked = (batch.ids.masked_fill(mask, id_).tolist() for id_ in (UNKNOWN, MASK))
            probabilities = classifier.probabilities(
                [r[:end] for r, (_, end) in zip(hidden, spans, strict=True)]
            )
            counts = [
                bleu_counts(_as_text(ours[start:end]), [_as_text(source[start:end])])
                for ours, source, (start, end) in zip(
                    masked, batch.ids.tolist(), spans, strict=True
                )
            ]
            right = (probabilities.argmax(-1) == batch.styles).float().mean().item()
            rows.append(
                {
                    "attribution": name,
                    "lambda_eps": None if name == "none" else lambda_eps,
                    "accuracy": round(100 * right, 2),
                    "self_bleu": round(corpus_bleu(np.sum(counts, 0).tolist()), 2),
                    "masked": round(100 * (mask.sum() / batch.text.sum()).item(), 2),
                }
            )
    return rows


def _as_text(ids: list[int]) -> str:
    return " ".join(map(str, ids))
