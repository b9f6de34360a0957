"""The model that a run goes on from. The new one keeps its styles, and so its estimate too."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from raytst.corpus.corpus import Corpus
from raytst.errors import UserError
from raytst.methods import method_named
from raytst.model_folder import Card, read_card, read_files
from raytst.quality.judges import check_available
from raytst.quality.stages import inherit
from raytst.runs.plan import Plan
from raytst.storage import Location


@dataclass(frozen=True)
class Earlier:
    folder: Location
    card: Card
    lends_estimate: bool

    @classmethod
    def of(cls, corpus: Corpus, plans: Sequence[Plan]) -> Self | None:
        """A run has one estimator, which must fit the styles of all its models."""
        for plan in plans:
            if folder := method_named(plan.method).earlier(plan.settings):
                card = read_card(folder)[1]
                if {*(corpus.targets or corpus.styles)} <= {*card.styles}:
                    fits = len(plans) == 1 or card.styles == corpus.styles
                    return cls(folder, card, card.has_quality and fits)
        return None


def check_quality(corpus: Corpus, plans: Sequence[Plan]) -> None:
    earlier = Earlier.of(corpus, plans)
    if earlier and earlier.lends_estimate:
        return
    if earlier and earlier.card.styles != corpus.styles:
        raise UserError(
            f"quality is unavailable: {corpus.name} lacks some styles of {earlier.folder}, so the "
            "estimate must come from that model. Give it one with `raytst calibrate MODEL --corpus "
            "CORPUS`, and train no other method beside it."
        )
    check_available(corpus)


def inherit_estimate(corpus: Corpus, plans: Sequence[Plan]) -> None:
    if plans[0].has_quality and (earlier := Earlier.of(corpus, plans)) and earlier.lends_estimate:
        inherit(plans[0].run.store, partial(read_files, earlier.folder, earlier.card, True))
