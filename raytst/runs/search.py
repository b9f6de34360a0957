"""What a sweep searches, and how it spends its time."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

from raytst.corpus.corpus import Corpus
from raytst.errors import UserError, unknown
from raytst.methods import GENERATOR, METHODS, SWEPT_METHODS, method_named
from raytst.methods.settings import Range, Settings
from raytst.runs.config import layered, read_config
from raytst.runs.defaults import implied_settings
from raytst.storage import PathLike

_DEFAULTS = {"trials": 6, "trial_budget": 0.25, "preset": None}

Dimension = Range | list[Any]


@dataclass(frozen=True)
class Space:
    """One method's fixed settings, and the dimensions that are searched."""

    method: str
    base: Settings
    dimensions: dict[str, Dimension]

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: getattr(self.base, name) for name in self.dimensions}

    def settings(self, values: Mapping[str, Any], budget: float = 1.0) -> Settings:
        merged = self.base.model_dump() | dict(values)
        return type(self.base).checked(merged | {"budget": merged["budget"] * budget})

    def grid(self) -> Iterator[dict[str, Any]] | None:
        """Every combination, if all dimensions are choices."""
        choices = [each for each in self.dimensions.values() if isinstance(each, list)]
        if len(choices) < len(self.dimensions):
            return None
        return (dict(zip(self.dimensions, each, strict=True)) for each in product(*choices))

    def holds(self, values: Mapping[str, Any]) -> bool:
        return all(
            values[name] in choices
            if isinstance(choices, list)
            else values[name] is not None and choices.low <= values[name] <= choices.high
            for name, choices in self.dimensions.items()
        )


@dataclass(frozen=True)
class SweepSpec:
    spaces: list[Space]
    trials: int  # of each method
    trial_budget: float

    @classmethod
    def resolve(
        cls,
        methods: Sequence[str] | None,
        flags: Mapping[str, Any],
        config: PathLike | None,
        overrides: Mapping[str, Any],
        corpus: Corpus,
        started: Mapping[str, Any],
    ) -> "SweepSpec":
        """In a config file, a method's name opens a section for that method alone.

        `started` is the request of a sweep that is being resumed.
        """
        values = read_config(config)
        chosen = {k: values.pop(k, started.get(k, default)) for k, default in _DEFAULTS.items()}
        chosen |= {name: value for name, value in flags.items() if value is not None}
        trials, budget = chosen["trials"], chosen["trial_budget"]
        if not isinstance(trials, int) or trials < 1:
            raise UserError(f"trials must be a whole number from 1, not {trials!r}")
        if not isinstance(budget, int | float) or not 0 < budget <= 1:
            raise UserError(f"the trial budget must be above 0 and at most 1, not {budget!r}")
        usual = [GENERATOR] if corpus.paired else SWEPT_METHODS
        filed = values.pop("method", None) or started.get("methods", usual)
        names = list(dict.fromkeys(methods or ([filed] if isinstance(filed, str) else filed)))
        sections = {name: values.pop(name, None) or {} for name in METHODS}
        kinds = [method_named(name).settings_type for name in names]
        for key in (*values, *overrides):
            if not any(key in kind.model_fields for kind in kinds):
                raise unknown("setting", str(key), sorted({k for t in kinds for k in t.offered()}))

        spaces = []
        for name in names:
            if not isinstance(sections[name], dict):
                raise UserError(f"{config}: the section {name!r} must map settings to values")
            fields = method_named(name).settings_type.model_fields
            shared, flagged = (
                {k: v for k, v in s.items() if k in fields} for s in (values, overrides)
            )
            given = {**shared, **sections[name], **flagged}
            implied = implied_settings(corpus, name, given)
            spaces.append(_space(name, chosen["preset"], given, implied, started))
        # Methods are ranked against each other, so all are scored on the same dev sentences.
        same = {"dev_rows": max(space.base.dev_rows for space in spaces)}
        return cls(
            [replace(s, base=s.base.model_copy(update=same)) for s in spaces], trials, budget
        )

    def request(self) -> dict[str, Any]:
        """What a resumed sweep must agree with. It may ask for more trials."""
        return {
            "command": "sweep",
            "methods": [space.method for space in self.spaces],
            "trials": self.trials,
            "trial_budget": self.trial_budget,
            "settings": {space.method: space.base.model_dump() for space in self.spaces},
            "ranges": [
                {k: v if isinstance(v, list) else asdict(v) for k, v in space.dimensions.items()}
                for space in self.spaces
            ],
        }


def _space(
    method: str,
    preset: str | None,
    values: dict[str, Any],
    implied: Mapping[str, Any],
    started: Mapping[str, Any],
) -> Space:
    """A list is a choice, {low, high, log} is a range, and any other value fixes a setting."""
    fixed = {key: value for key, value in values.items() if not isinstance(value, list | dict)}
    stored = started.get("settings", {}).get(method)
    ranges: Mapping[str, Dimension] = method_named(method).search_space
    if stored and "ranges" in started:
        found = started["ranges"][started["methods"].index(method)]
        ranges = {k: v if isinstance(v, list) else Range(**v) for k, v in found.items()}
    dimensions = {key: range_ for key, range_ in ranges.items() if key not in fixed}
    base = layered(method, preset, fixed, implied, stored)
    for key in values.keys() - fixed.keys():
        given = values[key]
        ends = given if isinstance(given, list) else [given.get("low"), given.get("high")]
        ends = [getattr(base.checked(dict(base) | {key: end}), key) for end in ends]
        if key in base.unsearchable:
            raise UserError(f"cannot search {key}: all trials share one set of pairs. Fix it.")
        if isinstance(given, list) and given:
            dimensions[key] = ends
        elif _is_range(given, ends):
            dimensions[key] = Range(ends[0], ends[1], bool(given.get("log")))
        else:
            raise UserError(
                f"cannot search {key} over {given!r}. Write a list of choices, or a range such as "
                "{low: 0.1, high: 1, log: true}. A log range starts above 0."
            )
    if not dimensions:
        raise UserError(f"every setting that {method} searches is fixed. Give one a range.")
    return Space(method, base, dict(sorted(dimensions.items())))


def _is_range(given: Any, ends: list[Any]) -> bool:
    return (
        isinstance(given, dict)
        and given.keys() <= {"low", "high", "log"}
        and all(type(end) in (int, float) for end in ends)
        and ends[0] < ends[1]
        and (ends[0] > 0 or not given.get("log"))
    )


@dataclass(frozen=True)
class Clock:
    """The time that is left of a sweep's budget."""

    end: float

    @classmethod
    def of(cls, minutes: float | None) -> "Clock":
        if minutes is not None and not minutes > 0:
            raise UserError(f"the time budget must be above 0 minutes, not {minutes}")
        return cls(math.inf if minutes is None else time.time() + 60 * minutes)

    @property
    def left(self) -> float:
        return max(0.0, self.end - time.time())

    def after(self, share: float) -> float:
        """The moment at which `share` of what is left will have gone."""
        return time.time() + share * self.left
