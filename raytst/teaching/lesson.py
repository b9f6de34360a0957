"""One making of pairs: its checks, its batches, and the table at its end."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from raytst.errors import UserError, import_extra, quoted
from raytst.storage import Location, digest
from raytst.tables import writing
from raytst.tables.table import kind_of
from raytst.teaching.answers import cleaned, fault_of
from raytst.teaching.journal import BATCH, Journal
from raytst.teaching.prompt import instructions
from raytst.teaching.sources import Selection, Source
from raytst.teaching.teachers import KEY_VARIABLE, ApiTeacher, ModelTeacher

COLUMNS = ("source", "rewrite", "to", "from")
_KINDS = ("csv", "tsv", "jsonl", "parquet", "xlsx")


@dataclass(frozen=True)
class Lesson:
    selection: Selection
    teacher: ApiTeacher | ModelTeacher
    journal: Journal

    @classmethod
    def of(
        cls,
        selection: Selection,
        teacher: str,
        teacher_model: str | None,
        described: Mapping[str, str],
        table: Location,
        resume: bool,
    ) -> Self:
        """All is checked before anything is written or sent."""
        if table.name.lower().rpartition(".")[2] not in _KINDS or table.is_folder():
            raise UserError(f"{table}: name a file that ends in one of {quoted(_KINDS)}.")
        chosen: ApiTeacher | ModelTeacher
        if teacher.lower().startswith(("http://", "https://")):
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
            rewriter = ModelTeacher(Location.of(teacher), "cpu").rewriter
            for style in selection.targets:
                rewriter.transfer([], style)
            chosen, identity = ModelTeacher(Location.of(teacher)), [rewriter.info["id"]]
        request = digest(selection.corpus.summary.fingerprint, selection.targets, identity)
        return cls(selection, chosen, Journal.open(table, request, resume))

    def batches(self) -> Iterator[tuple[int, list[Source]]]:
        sources = iter(self.selection)
        return enumerate(iter(lambda: list(itertools.islice(sources, BATCH)), []))

    def unanswered(self) -> Iterator[tuple[int, list[Source], int]]:
        """The batches that lack answers, and how many."""
        for number, sources in self.batches():
            if missing := len({*range(len(sources))} - self.journal.answers(number).keys()):
                yield number, sources, missing

    def write(self) -> dict[str, Any]:
        """Returns what was kept, dropped and used."""
        counts: Counter[str] = Counter()
        dropped: Counter[str] = Counter()

        def rows() -> Iterator[tuple[str, ...]]:
            for number, sources in self.batches():
                answers = self.journal.answers(number)
                for row, (text, style, to) in enumerate(sources):
                    answer = answers[row]
                    counts.update(tried=1, tokens_in=answer.tokens_in, tokens_out=answer.tokens_out)
                    talks = isinstance(self.teacher, ApiTeacher)
                    rewrite = cleaned(text, answer.text) if talks else answer.text
                    if fault := answer.fault or fault_of(text, rewrite):
                        dropped[fault] += 1
                    elif self.selection.turned:
                        yield rewrite, text, style, to
                    else:
                        yield text, rewrite, to, style

        table = self.journal.table
        with table.staged() as draft:
            if kind_of(table) == "xlsx":
                writing.write_sheet(draft, itertools.chain([COLUMNS], rows()))
            elif kind_of(table) == "parquet":
                writing.write_parquet(draft, pa.schema(dict.fromkeys(COLUMNS, pa.string())), rows())
            else:
                with writing.text_sink(draft, packed=False) as sink:
                    if kind_of(table) == "jsonl":
                        writing.write_json_lines(sink, COLUMNS, rows())
                    else:
                        delimiter = "\t" if kind_of(table) == "tsv" else ","
                        writing.write_delimited(sink, itertools.chain([COLUMNS], rows()), delimiter)
        self.journal.mark_written()
        kept = counts["tried"] - dropped.total()
        return {"path": table.uri, **counts, "kept": kept, "dropped": dict(dropped.most_common())}
