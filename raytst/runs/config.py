"""Settings from a config file and from the caller, over a method's preset."""

import json
import tomllib
from collections.abc import Mapping
from typing import Any

import yaml

from raytst.errors import UserError
from raytst.methods import DEFAULT_METHOD, settings_for
from raytst.methods.settings import Settings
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
    implied: Mapping[str, Any],
) -> tuple[str, Settings]:
    """Arguments win over the config file, and that over what the corpus implies."""
    values = read_config(config)
    filed_method, filed_preset = values.pop("method", DEFAULT_METHOD), values.pop("preset", "fast")
    method, preset = method or str(filed_method), preset or str(filed_preset)
    try:
        return method, settings_for(method, preset, {**implied, **values, **overrides})
    except UserError as error:
        settings_for(method, preset, overrides)  # raises if the arguments are at fault
        raise UserError(f"{config}: {error}") from None
