"""Text in, Rewrite out: the one path from a model to the user."""

from collections.abc import Mapping, Sequence
from typing import Any

from raytst.errors import UserError
from raytst.methods.base import DEFAULT_STRENGTH, Method
from raytst.model_folder import Card, load_model
from raytst.networks.products import for_inference
from raytst.rewriter.engine import Engine, Request, Rewrite
from raytst.storage import Location, PathLike
from raytst.training.precision import best_device

__all__ = ["Rewrite", "Rewriter"]


class Rewriter:
    """A trained model. Get one from `raytst.load`."""

    def __init__(self, model: Method[Any], card: Card | None = None) -> None:
        self._engine, self._card = Engine(for_inference(model)), card

    @classmethod
    def load(cls, path: PathLike | Location, device: str | None = None) -> "Rewriter":
        model, card = load_model(Location.of(path))
        return cls(model.to(device or best_device()), card)

    @property
    def styles(self) -> tuple[str, ...]:
        return self._engine.model.styles

    @property
    def targets(self) -> tuple[str, ...]:
        """The styles that it has learnt to rewrite into."""
        return tuple(self._engine.model.targets or self.styles)

    @property
    def info(self) -> dict[str, Any]:
        """The model's id, method, styles, targets and dev scores."""
        return {
            "id": self._card.id if self._card else None,
            "method": self._engine.model.name,
            "styles": list(self.styles),
            "targets": list(self.targets),
            "dev": self._card.dev if self._card else {},
        }

    def transfer(
        self,
        texts: str | Sequence[str],
        to: str,
        *,
        context: str | Sequence[str] | None = None,
        strength: float | None = None,
        keep: str | Sequence[str] = (),
        n_best: int = 1,
    ) -> list[Rewrite]:
        """Rewrite each text into the style `to`.

        `context` is read and never edited: one for all texts, or one for each. `strength`, from
        0 to 1, trades content for style. Words and phrases in `keep` are never changed.
        With `n_best` over 1, each Rewrite lists the next best as its `alternatives`.
        """
        strength = DEFAULT_STRENGTH if strength is None else strength
        keep = _strings(keep, "keep")
        self._engine.check(Request("", to, strength=strength, n_best=n_best))
        return self._engine.rewrite(
            [Request(t, to, c, strength, keep, n_best) for t, c in _with_contexts(texts, context)]
        )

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
