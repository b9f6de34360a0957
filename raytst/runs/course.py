"""How a run gets pairs from a corpus that has none: its teacher, and which rewrites are kept."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from raytst.console import note
from raytst.corpus.corpus import Corpus
from raytst.corpus.parsing import as_table
from raytst.corpus.sources import Row
from raytst.errors import UserError, quoted
from raytst.methods import METHODS, method_named, settings_for
from raytst.methods.base import Teaching
from raytst.model_folder import is_model, read_card
from raytst.quality.stages import estimator_files
from raytst.runs.earlier import Earlier
from raytst.runs.fitting import Job
from raytst.runs.plan import Plan
from raytst.stages.base import TAUGHT
from raytst.stages.shards import write_shards
from raytst.storage import Location
from raytst.teaching.journal import Journal
from raytst.teaching.lesson import Lesson, write_pairs
from raytst.teaching.sources import Selection, Source
from raytst.teaching.teachers import Judge, ModelTeacher, is_api

PAIRS = "pairs.csv"
_SHARED = {"seed", "max_tokens", "split_sentences", "max_steps", "precision", "checkpoint_every"}
_RANKING_COST = 4  # a corpus with so many times fewer sentences than wanted has time for ranking


@dataclass(frozen=True)
class Course:
    corpus: Corpus
    pupil: Plan
    teaching: Teaching

    @classmethod
    def of(cls, corpus: Corpus, plans: Sequence[Plan]) -> Self | None:
        """None if no pairs are lacking. A run makes one set, for the first plan that needs any."""
        for plan in plans:
            teaching = method_named(plan.method).teaching(plan.settings)
            if teaching and not corpus.paired and not plan.run.store.has(TAUGHT):
                course = cls(corpus, plan, teaching)
                course._check()
                return course
        return None

    def _check(self) -> None:
        name, corpus = self.teaching.teacher, self.corpus
        able = [n for n, kind in METHODS.items() if not kind.teaching(settings_for(n, "fast", {}))]
        if name in able:
            return
        if name in METHODS or is_api(name) or not is_model(Location.of(name)):
            raise UserError(
                f"teacher={name}: is no model, and none of {quoted(able)}. For an API, make the "
                "pairs with `raytst pairs`, and train on those."
            )
        styles = read_card(Location.of(name))[1].styles
        if absent := [style for style in corpus.styles if style not in styles]:
            raise UserError(
                f"teacher={name}: knows the styles {quoted(styles)}, and not the corpus's "
                f"{quoted(absent)}. Give the --style flags that it was trained with."
            )

    @property
    def job(self) -> Job | None:
        """The teacher's training, unless a model was given."""
        run, name = self.pupil.run, self.teaching.teacher
        if name not in METHODS:
            return None
        values = self.pupil.settings.model_dump(include=_SHARED | {"dev_rows"})
        settings = settings_for(name, "fast", values | {"budget": self.teaching.budget})
        return Job(Plan(run, name, settings), run.folder / "teacher", teaches=True)

    @property
    def judge(self) -> Judge | None:
        store = self.pupil.run.store
        earlier = Earlier.of(self.corpus, [self.pupil])
        styles = earlier.card.styles if earlier else store.styles
        return Judge(partial(estimator_files, store), styles) if self.pupil.has_quality else None

    def lesson(self) -> Lesson:
        """The teacher rewrites into every style that it can, since pairs are turned round too."""
        settings, rows = self.pupil.settings, self.teaching.rows
        folder, card = read_card(self.job.model if self.job else Location.of(self.teaching.teacher))
        targets = [style for style in card.targets or card.styles if style in self.corpus.styles]
        most = settings.max_tokens if settings.split_sentences else None
        selection = Selection(self.corpus, targets, rows, False, most)
        is_small = _RANKING_COST * sum(1 for _ in selection) <= rows
        teacher = ModelTeacher(folder, ranks=card.has_quality and is_small)
        return Lesson(selection, teacher, Journal(self.pupil.run.folder / PAIRS, f"{card.id}-"))

    def finish(self, lesson: Lesson) -> None:
        run, wanted = self.pupil.run, self.corpus.targets or self.corpus.styles
        pairs = [pair for pair in self._chosen(lesson) if pair.to in wanted]
        if absent := [style for style in wanted if all(pair.to != style for pair in pairs)]:
            raise UserError(
                f"the teacher made no pair into {quoted(absent)}. Add training rows, or start a "
                "new run with a higher teacher_budget or teacher_rows, or another teacher."
            )

        def write(folder: Location) -> dict[str, Any]:
            rows = [Row(p.text, p.style, "train", p.context, p.rewrite, p.to) for p in pairs]
            return {"rows": write_shards([as_table(rows)], run.store.styles, True, folder)}

        write_pairs(pairs, run.folder / PAIRS)
        run.store.add(TAUGHT, write)
        lesson.journal.folder.remove()
        note(f"Learning from {len(pairs):,} pairs, which are in {run.folder / PAIRS}")

    def _chosen(self, lesson: Lesson) -> list[Source]:
        """A pair that is turned round ends in a real sentence, so its language need not pass."""
        outcomes, teaching = list(lesson.outcomes()), self.teaching
        faults = Counter(answer.fault for _, answer in outcomes if answer.fault)
        for reason, count in faults.most_common():
            note(f"Dropped {count:,} of the teacher's {len(outcomes):,} rewrites: {reason}")
        if not self.pupil.has_quality:
            return [pair.turned_round() for pair, answer in outcomes if not answer.fault]
        judged = [(pair, answer.quality) for pair, answer in outcomes if answer.quality]
        judged.sort(key=lambda entry: -entry[1]["style"] * entry[1]["meaning"])
        pairs = [pair for pair, quality in judged if quality["usable"] >= teaching.min_quality]
        note(f"{len(pairs):,} of its other rewrites have a quality of {teaching.min_quality:g}")
        for style in self.corpus.styles:
            own = [pair.turned_round() for pair, _ in judged if pair.style == style]
            pairs += own[: math.ceil(teaching.turned_share * len(own))]
        return pairs
