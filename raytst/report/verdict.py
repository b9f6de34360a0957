"""Say in one sentence whether a model is good, from its dev scores."""

from collections.abc import Mapping
from typing import NamedTuple

from raytst.evaluation.scores import collapses

_GOOD, _FAIR = 80, 50  # per cent of the rewrites
_MIN_WORDING = 30  # self-BLEU, or BLEU against people's rewrites if that is higher


class Verdict(NamedTuple):
    headline: str  # it follows the model's name
    reason: str
    warnings: list[str]


def verdict(dev: Mapping[str, float], copy: Mapping[str, float]) -> Verdict:
    """`copy` has the scores of handing the input back, if they are known."""
    warnings = list(collapses(dev)) if "copies" in dev else []
    if "usable" in dev:
        share, good = dev["usable"], "is good."
        reason = f"An estimated {dev['usable']:.0f}% of its rewrites are usable."
    elif "accuracy" in dev:
        share, good = dev["accuracy"], "is good at changing the style."
        reason = f"A classifier finds the style in {dev['accuracy']:.0f}% of its rewrites."
        if max(dev["self_bleu"], dev.get("ref_bleu", 0)) < _MIN_WORDING:
            warnings.append("keeps little of the source's wording, so the meaning may be lost")
        if "ref_bleu" in copy and dev["ref_bleu"] <= copy["ref_bleu"]:
            warnings.append("is no closer to people's rewrites than a copy of the input is")
    else:
        return Verdict("has no scores.", "Score it with raytst evaluate.", [])
    if share < _FAIR or share <= copy.get("usable" if "usable" in dev else "accuracy", 0):
        return Verdict("is not good enough.", reason, warnings)
    if share < _GOOD or warnings:
        return Verdict("needs a person to check its rewrites.", reason, warnings)
    return Verdict(good, reason, warnings)
