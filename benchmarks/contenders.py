"""What benchmarks/run.py times. Each function sets one side up, and returns one round of work."""

import itertools
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from benchmarks import baseline
from raytst.corpus.corpus import Corpus
from raytst.methods import METHODS, settings_for
from raytst.rewriter import Rewriter
from raytst.text.tokens import words
from raytst.text.vocabulary import Vocabulary
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.memory import keep_freed_memory
from raytst.training.precision import best_device, choose_dtype
from raytst.training.step import Step

Round = Callable[[], int]  # returns the number of sentences done
BATCH = 128
_HELPER_ROWS = 20_000
_MOST_TOKENS = 64


@dataclass
class Workload:
    """A model of the paper's sizes, and the sentences that both sides get."""

    model: Any
    examples: Examples
    texts: dict[str, list[str]]  # by the style that they are to be given

    @classmethod
    def of(cls, corpus: Corpus, method: str, sentences: int) -> "Workload":
        """SA-MLM's helpers are trained, since how much is masked decides its speed."""
        changes = {"loss_at": "masks", "critic": "guide"} if method == "samlm" else {}
        settings, styles = settings_for(method, "paper", changes), corpus.styles
        rows = [row for row in corpus.rows() if row.split == "train"]
        random.Random(0).shuffle(rows)
        spelt = [words(row.text)[:_MOST_TOKENS] for row in rows]
        counts = Counter(itertools.chain.from_iterable(spelt))
        vocabulary = Vocabulary.from_counts(counts, settings.min_count, settings.max_words)

        def first(count: int) -> Examples:
            ids = [vocabulary.encode(row) for row in spelt[:count]]
            return Examples.of(ids, [styles.index(row.style) for row in rows[:count]])

        torch.manual_seed(0)
        model = METHODS[method](settings, vocabulary, styles)
        examples = first(sentences)
        for name, spec in model.helper_specs(settings).items() if method == "samlm" else ():
            helper = train_classifier(spec, len(vocabulary), first(_HELPER_ROWS), examples)[0]
            model.helpers[name].load_state_dict(helper.state_dict())
        batch = examples.batch(np.arange(len(examples)))
        marks = model.mark(settings, model.scores(batch), batch.text)[batch.real]
        texts: dict[str, list[str]] = {}
        for row in rows[:sentences]:
            texts.setdefault(styles[styles.index(row.style) - 1], []).append(row.text)
        return cls(model, replace(examples, marks=marks.numpy()), texts)


def plain(work: Workload) -> Any:
    kind = {"samlm": baseline.Samlm, "racoln": baseline.Racoln}[work.model.name]
    return kind(work.model).to(best_device())


def baseline_training(work: Workload) -> Round:
    model, examples, device = plain(work), work.examples, best_device()
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trainable, 1e-4)
    orders = (np.random.default_rng(n).permutation(len(examples)) for n in itertools.count())

    def epoch() -> int:
        for rows in np.array_split(next(orders), max(1, len(examples) // BATCH)):
            optimizer.zero_grad()
            model.loss(examples.batch(rows).to(device)).backward()
            torch.nn.utils.clip_grad_norm_(trainable, 1.0)
            optimizer.step()
        return len(examples)

    return epoch


def raytst_training(work: Workload) -> Round:
    """In a process group, each rank takes BATCH sentences a step."""
    keep_freed_memory()
    examples, device = work.examples, best_device()
    rank, world = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    phase = work.model.to(device).phases(len(examples))[0]
    step = Step(phase, device, choose_dtype("auto", device), world)
    plan = examples.plan(BATCH * world, [0])

    def epoch() -> int:
        for rows in itertools.islice(plan, max(1, len(examples) // (BATCH * world))):
            step(examples.batch(rows[rank::world]).to(device), 1e-4)
        return len(examples)

    return epoch


def baseline_transfer(work: Workload) -> Round:
    model = plain(work).eval()
    return lambda: sum(len(model.transfer(texts, to)) for to, texts in work.texts.items())


def raytst_transfer(work: Workload) -> Round:
    rewriter = Rewriter(work.model.to(best_device()))
    return lambda: sum(len(rewriter.transfer(texts, to)) for to, texts in work.texts.items())
