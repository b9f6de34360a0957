"""The registry of methods."""

from collections.abc import Mapping
from typing import Any

from raytst.errors import UserError, unknown
from raytst.methods.base import Method
from raytst.methods.generative.method import Seq2Seq
from raytst.methods.settings import Settings
from raytst.methods.word.editor.method import Editor
from raytst.methods.word.racoln.method import Racoln
from raytst.methods.word.samlm.method import Samlm

METHODS: dict[str, type[Method[Any]]] = {
    "samlm": Samlm,
    "racoln": Racoln,
    "editor": Editor,
    "seq2seq": Seq2Seq,
}
GENERATOR = "seq2seq"  # the default for pairs, and for English text
WORD_METHOD = "samlm"  # the default for any other
SWEPT_METHODS = ("samlm", "racoln")  # unless others are named
PRESETS = ("fast", "paper")


def method_named(name: str) -> type[Method[Any]]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def presets_of(name: str) -> tuple[str, ...]:
    return PRESETS if method_named(name).paper else PRESETS[:1]


def settings_for(name: str, preset: str, values: Mapping[str, Any]) -> Settings:
    """A preset of a method, with the user's values laid over it."""
    method = method_named(name)
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    if preset == "fast":
        return method.settings_type.checked(values)
    if method.paper is None:
        raise UserError(f"{name} follows no paper, so it has no paper preset. Use --preset fast.")
    return method.settings_type.checked({**method.paper, **values})
