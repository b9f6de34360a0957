"""What benchmarks/run.py times. Each function sets one side up, and returns one round of work."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist

from benchmarks import baseline
from raytst.corpus.corpus import Corpus
from raytst.memory import keep_freed_memory
from raytst.methods import METHODS, settings_for
from raytst.rewriter import Rewriter
from raytst.text.tokens import words
from raytst.text.vocabulary import Vocabulary
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.precision import best_device, choose_dtype
from raytst.training.step import Step

Round = Callable[[], int]  # returns the number of sentences done
BATCH = 128
_MARKER_ROWS = 50_000
_MOST_TOKENS = 64


@dataclass
class Workload:
    """A model of the paper's sizes, and the sentences that both sides get."""

    model: Any
    examples: Examples
    texts: dict[str, list[str]]  # by the style that they are to be given

    @classmethod
    def of(cls, corpus: Corpus, method: str, batches: int) -> "Workload":
        """Some of the batches of a real epoch, spread evenly from its shortest to its longest.

        A small random sample would not do: sorted by length, it pads far more than a corpus.
        SA-MLM's marker is trained, since how much is masked decides its speed.
        """
        changes = {"loss_at": "masks", "critic": "guide"} if method == "samlm" else {}
        settings, styles = settings_for(method, "paper", changes), corpus.styles
        rows = [row for row in corpus.rows() if row.split == "train"]
        spelt = [words(row.text)[:_MOST_TOKENS] for row in rows]
        counts = Counter(itertools.chain.from_iterable(spelt))
        vocabulary = Vocabulary.from_counts(counts, settings.min_count, settings.max_words)

        def examples_of(chosen: Sequence[int]) -> Examples:
            ids = [vocabulary.encode(spelt[row]) for row in chosen]
            return Examples.of(ids, [styles.index(rows[row].style) for row in chosen])

        everything = examples_of(range(len(rows)))
        plan = itertools.islice(everything.plan(BATCH, [0]), max(1, len(rows) // BATCH))
        epoch = sorted(plan, key=lambda batch: sum(len(spelt[row]) for row in batch))
        picks = [epoch[(2 * n + 1) * len(epoch) // (2 * batches)][:BATCH] for n in range(batches)]
        chosen = np.concatenate(picks).tolist()
        examples = examples_of(chosen)

        torch.manual_seed(0)
        model = METHODS[method](settings, vocabulary, styles)
        if method == "samlm":
            spec = replace(model.marker.spec, epochs=_MARKER_ROWS / len(rows))
            marker, _ = train_classifier(spec, len(vocabulary), everything, examples)
            model.helpers["marker"] = marker.cpu()
        batch = examples.batch(np.arange(len(examples)))
        masks = model.style_mask(settings, model.attributions(batch), batch.text)[batch.real]
        texts: dict[str, list[str]] = {}
        for row in random.Random(0).sample(chosen, len(chosen)):
            texts.setdefault(styles[styles.index(rows[row].style) - 1], []).append(rows[row].text)
        return cls(model, replace(examples, style_mask=masks.numpy()), texts)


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
    """In a process group, each rank takes BATCH sentences a step, as one worker alone does."""
    keep_freed_memory()
    examples, device = work.examples, best_device()
    world = dist.get_world_size() if dist.is_initialized() else 1
    phase = work.model.to(device).phases(len(examples))[0]
    step = Step(phase, device, choose_dtype("auto", device), world)

    def epoch() -> int:
        for rows in np.array_split(np.arange(len(examples)), max(1, len(examples) // BATCH)):
            step(examples.batch(rows).to(device), 1e-4)
        return world * len(examples)

    return epoch


def training_apart(work: Workload) -> Round:
    """Ranks that exchange nothing: the most that this machine's cores allow DDP."""
    with mock.patch.object(dist, "is_initialized", return_value=False):
        epoch = raytst_training(work)
    return lambda: dist.get_world_size() * epoch()


def baseline_transfer(work: Workload) -> Round:
    model = plain(work).eval()
    return lambda: sum(len(model.transfer(texts, to)) for to, texts in work.texts.items())


def raytst_transfer(work: Workload) -> Round:
    rewriter = Rewriter(work.model.to(best_device()))
    return lambda: sum(len(rewriter.transfer(texts, to)) for to, texts in work.texts.items())
