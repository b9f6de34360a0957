"""`raytst pairs`: the four stages that make pairs, kept beside the table that they end in."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from raytst import english, migrations
from raytst.console import note
from raytst.corpus.columns import label_of
from raytst.corpus.corpus import Corpus
from raytst.corpus.splits import text_key
from raytst.errors import UserError, quoted, unknown
from raytst.files.outputs import Rows, write_output
from raytst.model_folder import judge_folder, read_card
from raytst.quality.stages import JUDGE_COPY, AdaptedJudge, inherit_judge
from raytst.runs.judging import starting_judge
from raytst.stages.base import ROWS, Stage, Store
from raytst.stages.shards import read_all, write_rows
from raytst.storage import Location, digest, locked
from raytst.synthetic.api import ApiTeacher
from raytst.synthetic.chat import Chat
from raytst.synthetic.generate import Generate, cache_of
from raytst.synthetic.judge import JudgeCandidates
from raytst.synthetic.prompt import DESCRIPTIONS, EXAMPLES, PLAIN_WORDING, instruction
from raytst.synthetic.sample import Sample
from raytst.synthetic.select import Select, table_of
from raytst.synthetic.stock import MarkStockAnswers
from raytst.synthetic.teachers import StoredTeacher, TeacherStage, is_api

_KINDS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
_MANIFEST = "request.json"
_API_ROWS = 2000  # that a paid API is sent, unless more are asked for
_USUAL_QUALITY, _CANDIDATES = 0.7, 4  # for a teacher that has a judge


@dataclass(frozen=True)
class PairsJob:
    corpus: Corpus
    table: Location
    teacher: TeacherStage
    teacher_id: str
    targets: list[str]  # that the teacher writes
    backwards: bool  # the corpus has only the wanted style, so each pair is reversed
    rows: int | None
    min_quality: float
    judge: Location | None

    @classmethod
    def of(
        cls,
        corpus: Corpus,
        table: Location,
        teacher: str,
        teacher_model: str | None,
        described: Mapping[str, str],
        rows: int | None,
        min_quality: float | None,
        concurrency: int,
    ) -> Self:
        """All is checked here, before anything is written or sent."""
        if table.name.lower().rpartition(".")[2] not in _KINDS or table.is_folder():
            raise UserError(f"{table}: name a file that ends in one of {quoted(_KINDS)}.")
        if not 0 <= (min_quality or 0) <= 1:
            raise UserError(f"--min-quality must be from 0 to 1, not {min_quality}")
        for flag, value in (("--rows", rows), ("--concurrency", concurrency)):
            if value is not None and value < 1:
                raise UserError(f"{flag} must be at least 1, not {value}")
        described = {_style_in(corpus, style): words for style, words in described.items()}
        if is_api(teacher):
            chat = Chat.of(teacher, teacher_model)
            targets, backwards = _targets(corpus, [*described], [*described, *english.STYLES])
            prompts = _instructions(corpus, targets, described, PLAIN_WORDING * backwards)
            api = ApiTeacher(chat, prompts, concurrency)
            judge = starting_judge(corpus) if min_quality else None
            return cls(
                corpus, table, api, api.id, targets, backwards, rows, min_quality or 0, judge
            )
        folder, card = read_card(Location.of(teacher))
        able = card.targets or card.styles
        targets, backwards = _targets(corpus, [], able)
        if teacher_model or described or backwards:
            raise UserError(
                f"{teacher}: a raytst model writes only the styles that it has learnt. Choose one "
                "with --to. For --describe, --teacher-model or a lone style, give an API's URL."
            )
        if absent := [style for style in targets if style not in able]:
            raise UserError(
                f"{teacher}: writes {quoted(able)}, and not {quoted(absent)}. Use --to."
            )
        judge = judge_folder(folder, card) or (starting_judge(corpus) if min_quality else None)
        bar = _USUAL_QUALITY * card.has_quality if min_quality is None else min_quality
        return cls(
            corpus, table, StoredTeacher(folder.uri), card.id, targets, False, rows, bar, judge
        )

    @property
    def folder(self) -> Location:
        return self.table.parent / f"{self.table.name}.answers"

    @property
    def store(self) -> Store:
        return Store(self.folder / "stages")

    @property
    def stages(self) -> dict[str, Stage]:
        first = frozenset(self._manifest.get("first", ()))
        sample = Sample(self.teacher, self._rows, targets=self.targets, first=first)
        generate = Generate(sample, self.teacher, _CANDIDATES if self.judge else 1, self.backwards)
        from_api = isinstance(self.teacher, ApiTeacher)
        candidates = MarkStockAnswers(generate) if from_api else generate
        # A teacher that knows the styles has a judge that knows them, so that one is not adapted.
        own_judge = isinstance(self.teacher, StoredTeacher) and self._teacher_has_judge
        judge = JUDGE_COPY if own_judge else AdaptedJudge(candidates) if self.judge else None
        judged = JudgeCandidates(candidates, judge)
        wanted = self.corpus.styles if self.backwards else self.targets
        return {
            "teacher": self.teacher,
            "sample": sample,
            "generate": generate,
            **({"stock answers": candidates} if from_api else {}),
            **({"judge": judge} if judge else {}),
            "judge candidates": judged,
            "select": Select(judged, self.min_quality, targets=wanted),
        }

    @property
    def _rows(self) -> int | None:
        """An API gets a bounded sample unless told otherwise, and a resumed one never shrinks."""
        if self.rows or not isinstance(self.teacher, ApiTeacher):
            return self.rows
        manifest = self._manifest
        return int(max(_API_ROWS, manifest.get("rows") or 0, len(manifest.get("first", ()))))

    @property
    def _teacher_has_judge(self) -> bool:
        assert isinstance(self.teacher, StoredTeacher)
        return read_card(Location.of(self.teacher.name))[1].has_quality

    @property
    def _manifest(self) -> dict[str, Any]:
        file = self.folder / _MANIFEST
        return dict(file.read_json()) if file.exists() else {}

    @contextlib.contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Hold the folder, so that two commands never pay for the same answers."""
        self._check_table(resume)
        with locked(self.folder):
            self._begin(resume)
            sizes = self.corpus.summary.styles.values()
            sources = sum(s["train"] if len(sizes) > 1 else sum(s.values()) for s in sizes)
            if not self.rows and (most := self._rows) and sources > most:
                note(f"Taking a random {most:,} of the sentences. For more, add --rows N.")
            self.store.remove_unfinished()
            self.store.add(ROWS, partial(write_rows, self.corpus, all_targets=True))
            if self.judge:
                inherit_judge(self.store, self.judge)
            yield

    def _check_table(self, resume: bool) -> None:
        """Only a table that was written here, and that nobody has edited since, is replaced."""
        started = self._manifest
        if self.table.exists() and not (resume and self._checksum() in started.get("written", ())):
            cure = "Add rows with --resume, or choose" if started and not resume else "Choose"
            raise UserError(f"{self.table}: exists, and is not overwritten. {cure} a new --out.")

    def _begin(self, resume: bool) -> None:
        fingerprint, manifest = self.corpus.summary.fingerprint, self._manifest
        identity = (
            self.teacher.identity if isinstance(self.teacher, ApiTeacher) else [self.teacher_id]
        )
        request = digest(fingerprint, self.targets, identity)
        has_old = manifest and "format_version" not in manifest
        old = migrations.stored_answers(self.folder, self.corpus, self.targets) if has_old else {}
        if old or any(own.children() for own in (self.folder / "answers").children()):
            if not resume:
                raise UserError(f"{self.folder}: holds answers. Go on with --resume.")
            if manifest.get("request") != request:
                raise UserError(
                    f"{self.folder}: holds answers for another corpus, teacher or style. "
                    "Resume it without that change, or choose a new --out."
                )
        else:
            self.store.folder.remove()
            manifest.pop("rows", None)
        if old:
            cache_of(self.store, self.teacher_id).keep(old)
            manifest["first"] = [task.key for task in old]
        manifest["rows"] = self.rows or manifest.get("rows")
        (self.folder / _MANIFEST).write_json(manifest | {"format_version": 2, "request": request})

    def write(self) -> dict[str, Any]:
        """Returns what was tried, kept, dropped and used."""
        stages = self.stages
        header, *rows = table_of(read_all(self.store.files(stages["select"])))
        write_output(Rows(rows, header), self.table)
        (self.folder / _MANIFEST).write_json(self._manifest | {"written": [self._checksum()]})
        facts = self.store.facts(stages["generate"]) | self.store.facts(stages["select"])
        return {"path": self.table.uri} | {name: facts[name] for name in facts if name != "files"}

    def _checksum(self) -> str:
        return hashlib.sha256(self.table.read_bytes()).hexdigest()


def _style_in(corpus: Corpus, name: str) -> str:
    return name if name in corpus.styles else label_of(name)


def _targets(corpus: Corpus, described: list[str], known: Sequence[str]) -> tuple[list[str], bool]:
    """What the teacher writes, and whether its pairs are then reversed."""
    styles, to = corpus.styles, [_style_in(corpus, style) for style in corpus.options.to]
    for style in to:
        if style not in (*styles, *known):
            raise UserError(
                f"{corpus.name}: --to names an {unknown('style', style, styles)}. For a new one, "
                f"add --describe {style}=WORDS."
            )
    targets = list(dict.fromkeys(to or [s for s in described if s not in styles] or styles))
    if targets == styles and len(styles) == 1:
        return ["plain" if styles != ["plain"] else "ordinary"], True
    return targets, False


def _instructions(
    corpus: Corpus, targets: list[str], described: Mapping[str, str], default: str
) -> dict[str, str]:
    known = dict.fromkeys([*corpus.styles, *targets])
    if stray := [style for style in described if style not in known]:
        raise UserError(f"--describe names an {unknown('style', stray[0], known)}")
    examples: dict[str, dict[int, str]] = {style: {} for style in targets}
    for row in corpus.rows():
        own = examples.get(row.style)
        if own is not None and row.split == "train" and len(own) < 20 * EXAMPLES:
            own.setdefault(text_key(row.text), row.text)
    # A style that the corpus has is shown by its examples, whatever its name usually means.
    usual = {style: words for style, words in DESCRIPTIONS.items() if style not in corpus.styles}
    described = {**usual, **described}
    return {
        style: instruction(style, described.get(style, default), [*examples[style].values()])
        for style in targets
    }
