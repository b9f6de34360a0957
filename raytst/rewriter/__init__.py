"""Text in, Rewrite out: the one path from a model to the user."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from raytst.errors import UserError, unknown
from raytst.methods.base import DEFAULT_STRENGTH, Method
from raytst.quality.base import Case, Quality
from raytst.quality.texts import assess
from raytst.rewriter.assembly import rewritten_text
from raytst.rewriter.engine import Engine, no_judge
from raytst.rewriter.records import Failure, Request, Rewrite, Sentence
from raytst.storage import Location, PathLike

if TYPE_CHECKING:
    from raytst.rewriter.escalation import Escalation

__all__ = ["Failure", "Quality", "Rewrite", "Rewriter"]

Attempt = tuple[Request, list[Sentence]]  # a text, and what the model made of its sentences


class Rewriter:
    """A trained model. Get one from `raytst.load`."""

    def __init__(self, model: Engine | Method[Any], escalation: "Escalation | None" = None) -> None:
        self._escalation = escalation
        self._engine = model if isinstance(model, Engine) else Engine.of(model)

    @classmethod
    def load(
        cls,
        path: PathLike | Location,
        device: str | None = None,
        teacher: str | None = None,
        teacher_model: str | None = None,
        max_requests: int | None = None,
    ) -> "Rewriter":
        if (teacher, teacher_model, max_requests) == (None, None, None):
            return cls(Engine.load(path, device))
        from raytst.rewriter.escalation import Escalation, budget, checked_teacher, needs_judge

        chat = checked_teacher(teacher, teacher_model, max_requests)
        if not (engine := Engine.load(path, device)).judge:
            raise needs_judge(path)
        return cls(engine, Escalation(chat, budget(max_requests)) if chat else None)

    @property
    def styles(self) -> tuple[str, ...]:
        return self._engine.styles

    @property
    def targets(self) -> tuple[str, ...]:
        """The styles that it has learnt to rewrite into."""
        return self._engine.targets

    @property
    def info(self) -> dict[str, Any]:
        """The model's id, method, styles, targets and dev scores, and whether it has `quality`."""
        return self._engine.info

    def transfer(
        self,
        texts: str | Sequence[str],
        to: str | None = None,
        *,
        context: str | Sequence[str] | None = None,
        strength: float | None = None,
        keep: str | Sequence[str] = (),
        n_best: int = 1,
        quality: bool = False,
        min_quality: float | None = None,
    ) -> list[Rewrite]:
        """Rewrite each text into the style `to`.

        A model with one target needs no `to`.
        `context` is read and never edited: one for all texts, or one for each. `strength`, from
        0 to 1, trades content for style. Words and phrases in `keep` are never changed.
        With `n_best` over 1, each Rewrite lists the next best as its `alternatives`.
        `quality` has the judge rank a word method's candidates, as it always does a generator's.
        `min_quality` also withholds the rewrites that are less likely than that to be usable.
        """
        strength = DEFAULT_STRENGTH if strength is None else strength
        to, keep = self._engine.target(to), _strings(keep, "keep")
        shared = Request("", to, "", strength, keep, n_best, quality, min_quality)
        self._engine.check(shared)
        pairs = _with_contexts(texts, context)
        requests = [replace(shared, text=t, context=c) for t, c in pairs]
        if not self._escalation:
            return self._engine.rewrite(requests)
        return self.finish(self.attempt(requests))

    def attempt(self, requests: Sequence[Request]) -> list[Attempt]:
        """The first half of `transfer`, which Ray's actors do: the model's own work."""
        attempts = [(request, self._engine.sentences(request)) for request in requests]
        self._engine.rewrite_sentences([s for _, sentences in attempts for s in sentences])
        return attempts

    def finish(self, attempts: Sequence[Attempt]) -> list[Rewrite]:
        """The second half: the teacher, if there is one, is asked about what fell short."""
        if self._escalation and (judge := self._engine.judge):
            self._escalation.improve(judge, [s for _, sentences in attempts for s in sentences])
        return [rewritten_text(*attempt) for attempt in attempts]

    def assess(
        self,
        sources: str | Sequence[str],
        rewrites: str | Sequence[str],
        to: str | Sequence[str | None] | None = None,
    ) -> list[Quality | None]:
        """The quality of any system's rewrites, or None where the judge cannot read one.

        `to` is one style for all, or one for each. Without it there is only meaning and language.
        """
        sources, rewrites = _strings(sources, "sources"), _strings(rewrites, "rewrites")
        styles = [to] * len(sources) if to is None or isinstance(to, str) else list(to)
        for name, values in (("rewrites", rewrites), ("styles", styles)):
            if len(values) != len(sources):
                raise UserError(f"{len(values)} {name} for {len(sources)} sources: give one each")
        for style in {*styles} - {*self.styles, None}:
            raise UserError(
                f"{unknown('style', str(style), self.styles)}. Or leave it out, for meaning and "
                "language alone."
            )
        return assess(self._engine.judge or no_judge(), list(map(Case, sources, rewrites, styles)))

    def mask(
        self, texts: str | Sequence[str], *, context: str | Sequence[str] | None = None
    ) -> list[dict[str, Any]]:
        """For each text: its `tokens` with their attribution, and its `masked` form."""
        pairs = _with_contexts(texts, context)
        return self._engine.mask([Request(text, self.targets[0], c) for text, c in pairs])


def _strings(value: str | Sequence[str], name: str) -> list[str]:
    names: Any = getattr(value, "column_names", getattr(value, "columns", ()))
    if len(names) == 1:
        column: Any = value[names[0]]
        value = column.to_pylist() if hasattr(column, "to_pylist") else column
    if hasattr(value, "columns") or isinstance(value, Mapping):  # it would give its columns' names
        raise UserError(f'{name} is a whole table. Give one column, such as table["review"].')
    values = [value] if isinstance(value, str) else list(value)
    for index, item in enumerate(values):
        if not isinstance(item, str):
            raise UserError(f"{name}[{index}] is {item!r}, and must be a string")
    return values


def _with_contexts(
    texts: str | Sequence[str], context: str | Sequence[str] | None
) -> list[tuple[str, str]]:
    texts = _strings(texts, "texts")
    if context is None or isinstance(context, str):
        context = [context or ""] * len(texts)
    if len(context := _strings(context, "context")) != len(texts):
        raise UserError(f"{len(context)} contexts for {len(texts)} texts: give one, or one each")
    return list(zip(texts, context, strict=True))
