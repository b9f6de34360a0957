"""One making of pairs: its checks, its batches, and the table at its end."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from raytst.errors import UserError, import_extra, quoted
from raytst.files.outputs import Rows, write_output
from raytst.storage import Location, digest
from raytst.teaching.answers import Answer, cleaned, fault_of
from raytst.teaching.journal import BATCH, Batch, Journal
from raytst.teaching.prompt import instructions
from raytst.teaching.sources import Selection, Source
from raytst.teaching.teachers import KEY_VARIABLE, ApiTeacher, ModelTeacher, is_api

COLUMNS = ("source", "rewrite", "to", "from")
_KINDS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
_USUAL_QUALITY = 0.7  # of a model that has the estimate


@dataclass(frozen=True)
class Lesson:
    selection: Selection
    teacher: ApiTeacher | ModelTeacher
    journal: Journal
    min_quality: float = 0.0

    @classmethod
    def of(
        cls,
        selection: Selection,
        teacher: str,
        teacher_model: str | None,
        described: Mapping[str, str],
        table: Location,
        resume: bool,
        min_quality: float | None = None,
    ) -> Self:
        """All is checked before anything is written or sent."""
        if table.name.lower().rpartition(".")[2] not in _KINDS or table.is_folder():
            raise UserError(f"{table}: name a file that ends in one of {quoted(_KINDS)}.")
        if not 0 <= (min_quality or 0) <= 1:
            raise UserError(f"--min-quality must be from 0 to 1, not {min_quality}")
        chosen: ApiTeacher | ModelTeacher
        if is_api(teacher):
            import_extra("openai", "teacher")
            if not teacher_model:
                raise UserError("an API serves many models. Name one with --teacher-model.")
            prompts = instructions(selection, described)
            key = os.environ.get(KEY_VARIABLE, "").strip()
            chosen, identity = (
                ApiTeacher(teacher, teacher_model, prompts, key),
                [teacher_model, prompts],
            )
        else:
            if teacher_model or described or selection.turned:
                raise UserError(
                    f"{teacher}: a raytst model writes only the styles that it has learnt. For "
                    "--describe, --teacher-model or a lone style, give the URL of an API."
                )
            rewriter = ModelTeacher(Location.of(teacher), device="cpu").rewriter
            for style in selection.targets:
                rewriter.transfer([], style)
            if min_quality is None:
                min_quality = _USUAL_QUALITY * rewriter.info["quality"]
            ranks = bool(min_quality and rewriter.info["quality"])
            chosen, identity = ModelTeacher(Location.of(teacher), ranks), [rewriter.info["id"]]
        request = digest(selection.corpus.summary.fingerprint, selection.targets, identity)
        return cls(selection, chosen, Journal.open(table, request, resume), min_quality or 0)

    @property
    def verdicts(self) -> Journal:
        return replace(self.journal, kind=f"{self.journal.kind}quality-")

    def batches(self) -> Iterator[Batch]:
        sources = iter(self.selection)
        return enumerate(iter(lambda: list(itertools.islice(sources, BATCH)), []))

    def answered(self) -> Iterator[Batch]:
        """The batches as pairs, for a judge."""
        for number, sources in self.batches():
            yield number, [pair for pair, _ in self._pairs(number, sources)]

    def outcomes(self) -> Iterator[tuple[Source, Answer]]:
        """Each pair, and its answer with any fault, and with its quality if it was judged."""
        for number, sources in self.batches():
            verdicts = self.verdicts.answers(number)
            for row, (pair, answer) in enumerate(self._pairs(number, sources)):
                yield pair, answer._replace(quality=verdicts.get(row, answer).quality)

    def _pairs(self, number: int, sources: list[Source]) -> Iterator[tuple[Source, Answer]]:
        """Where the answer has a fault, the pair has no rewrite."""
        answers, talks = self.journal.answers(number), isinstance(self.teacher, ApiTeacher)
        for row, source in enumerate(sources):
            answer = answers[row]
            rewrite = cleaned(source.text, answer.text) if talks else answer.text
            if fault := answer.fault or fault_of(source.text, rewrite):
                yield source, answer._replace(fault=fault)
            else:
                pair = source._replace(rewrite=rewrite)
                yield pair.turned_round() if self.selection.turned else pair, answer

    def write(self) -> dict[str, Any]:
        """Returns what was kept, dropped and used."""
        counts: Counter[str] = Counter()
        dropped: Counter[str] = Counter()

        def kept() -> Iterator[Source]:
            for pair, answer in self.outcomes():
                counts.update(tried=1, tokens_in=answer.tokens_in, tokens_out=answer.tokens_out)
                if fault := answer.fault or self._shortfall(answer):
                    dropped[fault] += 1
                else:
                    yield pair

        write_pairs(kept(), self.journal.table)
        self.journal.mark_written()
        sizes = {"kept": counts["tried"] - dropped.total(), "dropped": dict(dropped.most_common())}
        return {"path": self.journal.table.uri, **counts, **sizes}

    def _shortfall(self, answer: Answer) -> str:
        if not self.min_quality:
            return ""
        if not answer.quality:
            return "too long to judge, or not English"
        return f"quality under {self.min_quality:g}" * (answer.quality["usable"] < self.min_quality)


def write_pairs(pairs: Iterable[Source], table: Location) -> None:
    rows = ((pair.text, pair.rewrite, pair.to, pair.style) for pair in pairs)
    write_output(Rows(rows, list(COLUMNS), None), table)
