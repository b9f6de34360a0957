"""The default metrics. Each is a function of sums over sentences, so it can be resampled."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU

from raytst.evaluation.items import Item, plain
from raytst.evaluation.models import MetricModels

RESAMPLES = 1000
_ENOUGH = 20  # outputs in one direction, for a share of them to mean something
Statistics = dict[str, np.ndarray]  # each [sentences] or [sentences, numbers]
Classify = Callable[[Sequence[str], Sequence[str]], list[str]]

_BLEU = BLEU(tokenize="none", effective_order=True, force=True)


def bleu_counts(output: str, references: Sequence[str]) -> list[int]:
    """Matches and totals for 1- to 4-grams, then the two lengths."""
    score = _BLEU.sentence_score(output, references)
    return [*score.counts, *score.totals, score.sys_len, score.ref_len]


def corpus_bleu(counts: Sequence[float]) -> float:
    whole = [round(count) for count in counts]
    return BLEU.compute_bleu(whole[:4], whole[4:8], whole[8], whole[9], "exp").score


def sentence_bleu(counts: Sequence[int]) -> float:
    """Smoothed as in RACoLN's code (NLTK's method 1): an order with no match counts 0.1."""
    totals = [max(1, total) for total in counts[4:8]]
    return BLEU.compute_bleu(list(counts[:4]), totals, counts[8], counts[9], "floor", 0.1).score


def is_repetitive(output: str, source: str) -> bool:
    """Whether a word or phrase stands three times in a row, and did not in the source."""

    def repeats(tokens: list[str]) -> bool:
        return any(
            tokens[i : i + n] * 3 == tokens[i : i + 3 * n] and tokens[i][0].isalpha()
            for n in (1, 2, 3)
            for i in range(len(tokens) - 3 * n + 1)
        )

    return repeats(output.split()) and not repeats(source.split())


def statistics(
    items: Sequence[Item],
    outputs: Sequence[str],
    models: MetricModels,
    classify: Classify | None = None,
) -> Statistics:
    classify, contexts = classify or models.styles_of, [item.context for item in items]
    predicted = classify(outputs, contexts)
    # Where the classifier already mistakes the source for the target, any output would pass.
    before_styles = classify([item.text for item in items], contexts)
    needed_change = np.array(before_styles) != [item.target for item in items]
    ours, theirs = [plain(item.text) for item in items], [plain(output) for output in outputs]
    pairs = list(zip(theirs, ours, strict=True))
    success = np.array(
        [v == i.target and bool(o) for v, i, o in zip(predicted, items, theirs, strict=True)]
    )
    own = [bleu_counts(output, [source]) for output, source in pairs]
    content = np.array([sentence_bleu(counts) for counts in own])
    after, before = models.log_losses(outputs), models.log_losses([item.text for item in items])
    # The source's perplexity over the output's: being more predictable than it earns nothing.
    fluency = np.exp(np.minimum(0, before[:, 0] / before[:, 1] - after[:, 0] / after[:, 1]))
    result = {
        "accuracy": 100.0 * success,
        "self_bleu": np.array(own),
        "sentence_self_bleu": content,
        "perplexity": after,
        "joint": (success & needed_change) * content * fluency,
        "copies": 100.0 * np.array([output == source for output, source in pairs]),
        "empty": 100.0 * np.array([not output for output in theirs]),
        "repetitive": 100.0 * np.array([is_repetitive(*pair) for pair in pairs]),
    }
    if referenced := all(item.references for item in items):
        human = [
            bleu_counts(output, [plain(reference) for reference in item.references])
            for output, item in zip(theirs, items, strict=True)
        ]
        result["ref_bleu"] = np.array(human)
        result["sentence_ref_bleu"] = np.array([sentence_bleu(counts) for counts in human])
    if items[0].paired and referenced:  # pairs may paraphrase, which self-BLEU punishes
        result["joint"] = (success & needed_change) * result["sentence_ref_bleu"] * fluency
    return result


def totals(stats: Statistics, weights: np.ndarray | None = None) -> dict[str, float]:
    """The scores of a set of sentences, each counted `weights` times."""
    weights = np.ones(len(stats["accuracy"])) if weights is None else weights
    scores = {}
    for name, values in stats.items():
        summed = weights @ values
        if values.ndim == 1:
            scores[name] = float(summed / weights.sum())
        elif name.endswith("perplexity"):
            scores[name] = math.exp(summed[0] / max(1, summed[1]))
        else:
            scores[name] = corpus_bleu(summed.tolist())
    scores["g_score"] = math.sqrt(scores["accuracy"] * scores["self_bleu"])
    if "naturalness" in scores:
        scores["mean"] = (
            scores["accuracy"] + scores["self_bleu"] + 100 * scores["naturalness"]
        ) / 3
    return scores


def _draws(size: int) -> Iterator[np.ndarray]:
    """How often each bootstrap sample has each sentence. All systems get the same, and pair up."""
    random = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield np.bincount(random.integers(size, size=size), minlength=size).astype(float)


def resampled(stats: Statistics) -> dict[str, np.ndarray]:
    """Every score on bootstrap samples."""
    samples = [totals(stats, weights) for weights in _draws(len(stats["accuracy"]))]
    return {name: np.array([sample[name] for sample in samples]) for name in samples[0]}


def resampled_means(values: np.ndarray) -> np.ndarray:
    return np.array([weights @ values / len(values) for weights in _draws(len(values))])


def paired_p_value(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Two-sided: how often the difference between paired samples falls on its rarer side."""
    rarer = min(np.count_nonzero(ours <= theirs), np.count_nonzero(ours >= theirs))
    return min(1.0, 2 * (int(rarer) + 1) / (len(ours) + 1))


def variety(items: Sequence[Item], outputs: Sequence[str]) -> dict[str, float]:
    """The share of distinct outputs, and the largest share for one target that gained one word."""
    gained: Counter[tuple[str, str]] = Counter()
    for item, output in zip(items, outputs, strict=True):
        new = {*plain(output).split()} - {*plain(item.text).split()}
        gained.update((item.target, word) for word in new if word.isalpha())
    sizes = Counter(item.target for item in items)
    shares = [count / sizes[to] for (to, _), count in gained.items() if sizes[to] >= _ENOUGH]
    return {
        "distinct": min(100.0, 100 * len(set(outputs)) / len({item.text for item in items})),
        "same_word": 100 * max(shares, default=0.0),
    }


def collapses(scores: Mapping[str, Any]) -> Iterator[str]:
    if scores["copies"] > 50:
        yield f"mostly copies its input ({scores['copies']:.0f}% of outputs)"
    if scores["empty"] > 10:
        yield f"writes nothing for {scores['empty']:.0f}% of inputs"
    if scores["repetitive"] > 10:
        yield f"repeats itself in {scores['repetitive']:.0f}% of outputs"
    if scores["distinct"] < 30:
        yield f"gives the same few outputs (only {scores['distinct']:.0f}% are distinct)"
    if scores.get("same_word", 0) > 60:
        yield f"puts the same word into {scores['same_word']:.0f}% of one style's outputs"


def quick_scores(
    items: Sequence[Item], outputs: Sequence[str], models: MetricModels
) -> dict[str, float]:
    scores = totals(statistics(items, outputs, models)) | variety(items, outputs)
    return {name: round(value, 2) for name, value in scores.items()}
