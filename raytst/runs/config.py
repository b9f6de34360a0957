"""Settings from a config file and from the caller, over a method's preset."""

import json
import tomllib
from collections.abc import Mapping
from typing import Any

import yaml

from raytst.corpus.corpus import Corpus
from raytst.errors import UserError
from raytst.methods import method_named, presets_of, settings_for
from raytst.methods.settings import Settings
from raytst.runs.defaults import default_method, implied_settings
from raytst.storage import Location, PathLike
from raytst.tables.lines import TextFile


def read_config(path: PathLike | None) -> dict[str, Any]:
    """YAML, JSON or TOML."""
    if path is None:
        return {}
    file = Location.of(path)
    text = "".join(TextFile(file))
    parsers = {"toml": tomllib.loads, "json": json.loads}
    try:
        values = parsers.get(file.name.rpartition(".")[2].lower(), yaml.safe_load)(text)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{file}: cannot be parsed: {error}\nMend it there.") from None
    if values is not None and not isinstance(values, dict):
        raise UserError(f"{file}: must map settings to values, for example: epochs: 3")
    return values or {}


def resolve(
    method: str | None,
    preset: str | None,
    config: PathLike | None,
    overrides: Mapping[str, Any],
    corpus: Corpus,
    started: Mapping[str, Any],
) -> tuple[str, Settings]:
    """Arguments win over the config file, and that over what the corpus implies.

    `started` is the request of a run that is being resumed.
    """
    values = read_config(config)
    filed_method = values.pop("method", started.get("methods", [None])[0])
    filed_preset = values.pop("preset", None)
    preset, given = preset or filed_preset, {**values, **overrides}
    method = str(method or filed_method or default_method(corpus, preset, given))
    stored = started.get("settings", {}).get(method)
    implied = {} if stored else implied_settings(corpus, method, given, learns_all=True)
    try:
        return method, layered(method, preset, given, implied, stored)
    except UserError as error:
        layered(method, preset, overrides, implied, stored)  # raises if the arguments are at fault
        raise UserError(f"{config}: {error}") from None


def layered(
    method: str,
    preset: str | None,
    given: Mapping[str, Any],
    implied: Mapping[str, Any],
    stored: Mapping[str, Any] | None,
) -> Settings:
    """A resumed run takes all that is not given from itself, since defaults may have moved."""
    if stored is None:
        return settings_for(method, preset or "fast", {**implied, **given})
    kind = method_named(method).settings_type
    own = kind.stored(stored).model_dump()

    def distance(name: str) -> int:
        return sum(own[key] != value for key, value in settings_for(method, name, given))

    if preset and distance(preset) > min(map(distance, presets_of(method))):
        raise UserError(f"the run was not started with the preset {preset!r}. Resume it without.")
    return kind.checked({**own, **given})
