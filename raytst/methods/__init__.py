"""The registry of methods."""

from collections.abc import Mapping
from typing import Any

from raytst.errors import unknown
from raytst.methods.base import Method
from raytst.methods.racoln.method import Racoln
from raytst.methods.samlm.method import Samlm
from raytst.methods.settings import Settings

METHODS: dict[str, type[Method[Any]]] = {
    "samlm": Samlm,
    "racoln": Racoln,
}
PRESETS = ("fast", "paper")


def method_named(name: str) -> type[Method[Any]]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def settings_for(name: str, preset: str, values: Mapping[str, Any]) -> Settings:
    """A preset of a method, with the user's values laid over it."""
    method = method_named(name)
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    return method.settings_type.checked({**(method.paper if preset == "paper" else {}), **values})
