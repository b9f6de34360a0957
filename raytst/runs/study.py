"""The masking study: SA-MLM's Table 2 and Figure 3, for any corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from raytst.evaluation.judges import load_classifier
from raytst.evaluation.scores import bleu_counts, corpus_bleu
from raytst.methods.settings import Settings
from raytst.methods.word.samlm.masking import attention_surplus
from raytst.networks.attribution import ATTRIBUTIONS
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.runs.shards import read_split
from raytst.text.vocabulary import MASK, UNKNOWN
from raytst.training.examples import Examples

LAMBDAS = (0.0, 0.15, 0.3, 0.5, 0.75, 1.0)
STUDY = "masking.json"


def study_plans(run: Run, settings: Settings) -> list[Plan]:
    variants = (
        settings.model_copy(update={"attribution": name, "steer_marker": False})
        for name in ATTRIBUTIONS
    )
    return [Plan(run, "samlm", variant, split="test") for variant in variants]


def write_study(plans: Sequence[Plan]) -> list[dict[str, Any]]:
    """How often a judge still finds the style in masked test text, and how much text is left."""
    judge = load_classifier(plans[0].classifier("judge").files)
    rows = []
    for attribution, plan in zip(ATTRIBUTIONS, plans, strict=True):
        table = read_split(plan.marks.files, "test").drop_columns(["marks"])
        examples = Examples.from_table(table.rename_columns({"scores": "marks"}))
        batch = examples.batch(np.arange(len(examples)))
        assert batch.style_mask is not None
        spans = list(zip(batch.offsets.tolist(), batch.lengths.tolist(), strict=True))
        cases = [(attribution, value) for value in LAMBDAS]
        for name, lambda_eps in cases + [("none", torch.inf)] * (plan is plans[-1]):
            mask = attention_surplus(batch.style_mask, batch.text.sum(1), lambda_eps)
            # The judge has never seen a mask, and reads it as a word that it does not know.
            hidden, marked = (batch.ids.masked_fill(mask, id_).tolist() for id_ in (UNKNOWN, MASK))
            chances = judge.probabilities(
                [r[:end] for r, (_, end) in zip(hidden, spans, strict=True)]
            )
            counts = [
                bleu_counts(_spelt(ours[start:end]), [_spelt(source[start:end])])
                for ours, source, (start, end) in zip(
                    marked, batch.ids.tolist(), spans, strict=True
                )
            ]
            right = (chances.argmax(-1) == batch.styles).float().mean().item()
            rows.append(
                {
                    "attribution": name,
                    "lambda_eps": None if name == "none" else lambda_eps,
                    "accuracy": round(100 * right, 2),
                    "self_bleu": round(corpus_bleu(np.sum(counts, 0).tolist()), 2),
                    "masked": round(100 * (mask.sum() / batch.text.sum()).item(), 2),
                }
            )
    (plans[0].run.folder / STUDY).write_json(rows)
    return rows


def _spelt(ids: list[int]) -> str:
    return " ".join(map(str, ids))
