"""Measure seq2seq beside Seq2SeqTrainer and bare CTranslate2. Needs no Ray, and `accelerate`.

    python benchmarks/generator.py RUN [--only training|rewriting]

RUN is a finished seq2seq run that still has its stages, trained with --no-quality from an
encoder-decoder of Hugging Face, such as --set base=facebook/bart-base. It prints JSON Lines.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.timing import timed
from raytst.evaluation.items import rewrite_items
from raytst.evaluation.scores import quick_scores
from raytst.memory import keep_freed_memory
from raytst.methods.generative.examples import PairExamples
from raytst.methods.generative.method import Seq2Seq
from raytst.methods.generative.network import FOLDER
from raytst.methods.generative.search import TorchSearch
from raytst.model_folder import load_model
from raytst.rewriter import Rewriter
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.storage import Location
from raytst.training.examples import Examples
from raytst.training.loop import Loop

HELD_OUT = 256  # pairs, for the loss


def training(plan: Plan, count: int) -> dict[str, Any]:
    """One pass over the same pairs, each side with the defaults that it has for the whole run."""
    model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
    rows, order = examples.rows(), np.random.default_rng(0).permutation(len(examples))

    def part(chosen: np.ndarray) -> PairExamples:
        offsets = examples.offsets[chosen].tolist()
        return PairExamples(
            **vars(Examples.of([rows[i] for i in chosen], [0] * len(chosen), offsets))
        )

    train, held = part(order[:count]), part(order[-HELD_OUT:])

    @torch.no_grad()
    def loss() -> float:
        batches = map(held.batch, np.array_split(np.argsort(held.sort_keys), 16))
        losses = [model.eval().losses(batch)["rewrite"] for batch in batches]
        return round(float(sum(x.total for x in losses) / sum(x.count for x in losses)), 3)

    (phase,) = model.phases(len(examples))
    phase = replace(phase, steps=count // phase.batch_size, validations=0)
    seconds = timed(lambda: Loop(model, train, 0).fit([phase]))[1]
    found = {"raytst": {"pairs_a_second": round(count / seconds, 1), "loss": loss()}}

    model.network = transformers.AutoModelForSeq2SeqLM.from_pretrained(plan.settings.base)
    tokenizer = transformers.AutoTokenizer.from_pretrained(plan.settings.base)
    data = [
        {"input_ids": row[:offset], "labels": row[offset:]}
        for row, offset in zip(train.rows(), train.offsets, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        trainer = transformers.Seq2SeqTrainer(
            model.network,
            transformers.Seq2SeqTrainingArguments(
                folder, num_train_epochs=1, save_strategy="no", report_to=[], disable_tqdm=True
            ),
            transformers.DataCollatorForSeq2Seq(tokenizer, model.network),
            data,
        )
        seconds = timed(trainer.train)[1]
    return found | {"Seq2SeqTrainer": {"pairs_a_second": round(count / seconds, 1), "loss": loss()}}


def rewriting(plan: Plan, model: Any) -> dict[str, Any]:
    """The dev sentences, with the model's beams. Each side is warmed up first."""
    items, metrics, rewriter = plan.dev_items(), plan.metric_models(), Rewriter(model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(plan.settings.base)
    translator, found = model.search.translator, {}

    def bare() -> list[str]:
        prompts = [tokenizer(f"{item.target}: {item.text}").tokens() for item in items]
        results = translator.translate_batch(
            prompts, max_batch_size=32, beam_size=plan.settings.beams
        )
        best = (tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results)
        return [tokenizer.decode(ids, skip_special_tokens=True) for ids in best]

    def whole() -> list[str]:
        return [rewrite.text for rewrite in rewrite_items(rewriter, items)]

    for name, work in (("bare CTranslate2", bare), ("raytst", whole), ("raytst on torch", whole)):
        if name.endswith("torch"):
            model.search = TorchSearch(Path(plan.run.model.uri) / FOLDER, torch.device("cpu"))
        rewrite_items(rewriter, items[:16])
        outputs, seconds = timed(work)
        scores = quick_scores(items, outputs, metrics)
        found[name] = {"sentences_a_second": round(len(items) / seconds, 1)}
        found[name] |= {key: scores[key] for key in ("accuracy", "ref_bleu", "joint", "copies")}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--only", action="append", choices=["training", "rewriting"])
    parser.add_argument("--pairs", type=int, default=1600, help="for each side to train on")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    keep_freed_memory()
    run = Run.open(Location.of(args.run))
    model = load_model(run.folder, "cpu")[0]
    plan = Plan(run, "seq2seq", model.settings)
    cases = {
        "training": lambda: training(plan, args.pairs),
        "rewriting": lambda: rewriting(plan, model),
    }
    for name in args.only or cases:
        print(json.dumps({name: cases[name]()}), flush=True)


if __name__ == "__main__":
    main()
