"""What each CPU fast path gains, alone, in training and rewriting at the fast preset's sizes.

    python benchmarks/fast_paths.py CORPUS [--method NAME] [--path NAME] [--no-bfloat16]

A figure is the CPU time on one thread without the path, over the time with it. Each is the lower
quartile of rounds in shuffled order. A phase's step counts as often as a real run takes it.
"""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

os.environ["CUDA_VISIBLE_DEVICES"] = ""
sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
import torch
from torch.nn import functional

from raytst.corpus.corpus import Corpus
from raytst.memory import keep_freed_memory
from raytst.methods import METHODS, settings_for
from raytst.networks import layers, products
from raytst.networks.classifier import Classifier
from raytst.rewriter import Rewriter
from raytst.text import tokens
from raytst.text.vocabulary import Vocabulary
from raytst.training.classifier import classifier_losses, train_classifier
from raytst.training.examples import Examples
from raytst.training.loop import Loop
from raytst.training.phase import Phase
from raytst.training.precision import choose_dtype
from raytst.training.step import Step

CPU = torch.device("cpu")
SAMPLE = 12_800  # rows that the models learn from, so that their rewriting does typical work
STEPS = 15  # of each phase
SENTENCES = {"samlm": 128, "racoln": 64, "editor": 8}  # rewritten in a round
# What stands in for each fast path.
PLAIN: dict[str, tuple[Any, str, Callable[..., Any]]] = {
    "nothing": (products, "_LARGE", products._LARGE),  # shows the noise
    "products": (products, "can_pack", lambda: False),
    "gru": (products, "_PACKED", {torch.nn.Linear: products._Linear}),
    "dropout": (layers, "dropout", functional.dropout),
}
Work = list[tuple[float, Callable[[str], Any]]]  # how often each part counts; it is told the path


@contextmanager
def replaced(owner: Any, name: str, plain: Any) -> Iterator[None]:
    fast = getattr(owner, name)
    importers = [m for n, m in sys.modules.items() if "raytst" in n and vars(m).get(name) is fast]
    with ExitStack() as stack:
        for holder in {owner, *importers}:
            stack.enter_context(mock.patch.object(holder, name, plain))
        yield


def cpu_seconds(part: Callable[[], Any]) -> float:
    torch.manual_seed(0)
    started = time.process_time()
    part()
    return time.process_time() - started


def report(title: str, work: Work, paths: list[str], rounds: int) -> None:
    turns, totals = ["all", *paths], Counter[str]()
    for count, part in work:
        times: dict[str, list[float]] = {path: [] for path in turns}
        for seed in range(rounds):
            for path in np.random.default_rng(seed).permutation(turns).tolist():
                with replaced(*PLAIN.get(path, PLAIN["nothing"])):
                    times[path].append(cpu_seconds(partial(part, path)))
        totals.update({path: count * np.quantile(times[path], 0.25) for path in turns})
    gains = ", ".join(f"{path} {totals[path] / totals['all']:.2f}" for path in paths)
    print(f"{title} ({totals['all']:.2f} s): {gains}", flush=True)


def steps_of(phases: list[Phase], data: Examples, dtype: torch.dtype) -> Work:
    """A step of each phase on a batch of the mean length, at a rate that changes no weight."""
    nearest = np.argsort(abs(data.lengths - data.lengths.mean()), kind="stable")
    steps = [partial(Step(p, CPU, dtype, 1), data.batch(nearest[: p.batch_size])) for p in phases]
    return [(p.steps, lambda _, s=s: s(0.0)) for p, s in zip(phases, steps, strict=True)]


def rewriting(model: Any, texts: list[str], paths: list[str]) -> Work:
    rewriters = {"all": Rewriter(model)}
    for path in paths:
        with replaced(*PLAIN[path]):
            rewriters[path] = Rewriter(model)
    return [(1, lambda path: rewriters[path].transfer(texts, model.styles[-1]))]


def measure(corpus: Corpus, methods: list[str], paths: list[str], rounds: int) -> None:
    dtype, styles = choose_dtype("auto", CPU), corpus.styles
    print(f"torch {torch.__version__}, {dtype}")
    rows = [row for row in corpus.rows() if row.split == "train"]
    counts = Counter[str]()
    for chunk, count in Counter(" ".join(row.text for row in rows).split()).items():
        counts.update(dict.fromkeys(tokens.words(chunk), count))
    sample = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))[:SAMPLE]]
    sources = [row.text for row in sample if row.style != styles[-1]]
    training = [path for path in paths if path not in ("products", "gru")]
    inference = [path for path in paths if path != "dropout"]
    for method in methods:
        settings = settings_for("racoln" if method == "classifier" else method, "fast", {})
        vocabulary = Vocabulary.from_counts(counts, settings.min_count, settings.max_words)
        ids = [vocabulary.encode(tokens.words(row.text)[: settings.max_tokens]) for row in sample]
        data = Examples.of(ids, [styles.index(row.style) for row in sample])
        if method == "classifier":
            spec = METHODS["racoln"].helper_specs(settings)["guide"]
            model: Any = Classifier(spec, len(vocabulary), len(styles))
            losses = partial(classifier_losses, model, torch.ones(len(styles)))
            phase = Phase("classify", losses, list(model.parameters()), 1, 256, 0.0, 0)
            report("classifier step", steps_of([phase], data, dtype), training, 3 * rounds)
            continue
        model = METHODS[method](settings, vocabulary, styles)
        for name, spec in model.helper_specs(settings).items():
            brief = replace(spec, epochs=0.4, lambda_con=0, two_sided=False)
            dev = Examples.of(ids[:64], data.styles[:64])
            model.helpers[name] = train_classifier(brief, len(vocabulary), data, dev)[0]
        model.begin(data)
        batch = data.batch(np.arange(len(data)))
        mask = model.style_mask(settings, model.attributions(batch), batch.text)[batch.real]
        data, phases = replace(data, style_mask=mask.numpy()), model.phases(len(rows))
        Loop(model, data, 0).fit([replace(p, steps=STEPS) for p in phases])
        model.train()
        report(f"{method} training", steps_of(phases, data, dtype), training, rounds)
        work = rewriting(model, sources[: SENTENCES[method]], inference)
        report(f"{method} rewriting", work, inference, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--method", action="append", choices=[*SENTENCES, "classifier"])
    parser.add_argument("--path", action="append", choices=list(PLAIN))
    parser.add_argument("--no-bfloat16", action="store_true", help="as on a CPU without it")
    parser.add_argument("--rounds", type=int, default=13)
    args = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    bfloat16 = products.has_bfloat16() and not args.no_bfloat16
    methods = args.method or [*SENTENCES, "classifier"]
    with replaced(products, "has_bfloat16", lambda: bfloat16):
        measure(Corpus(args.corpus), methods, args.path or list(PLAIN), args.rounds)


if __name__ == "__main__":
    main()
