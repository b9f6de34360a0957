"""Arguments that several commands share."""

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from typer import Argument, Option

from raytst.errors import UserError

Command = Callable[..., None]


def _model(name: str) -> str:
    """Without MODEL, a sentence to rewrite would be taken for one."""
    if not name or (" " in name and "/" not in name and not os.path.exists(name)):
        raise UserError(
            "MODEL is missing. Give a model folder, a run, or the ready-made english: "
            'raytst transfer english --to polite "Send me the receipt."'
        )
    return name


CorpusArgument = Annotated[
    str,
    Argument(metavar="CORPUS", help="A table, a folder, a URI, or a name such as demo or english."),
]
ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A model folder, a run, or english.", callback=_model)
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace --output even if it is not raytst's own output.")
]
Out = Annotated[str, Option(metavar="RUN", help="The run folder to write: a path or a URI.")]
Output = Annotated[str | None, Option(metavar="FILE", help="Its ending chooses the format.")]
Address = Annotated[
    str | None,
    Option(metavar="HOST:PORT", help="The Ray cluster. Default: RAY_ADDRESS, or a private one."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting. See: raytst settings"),
]
Strength = Annotated[
    float | None, Option(metavar="0..1", help="Higher trades content for style. Default: 0.5.")
]
From = Annotated[str | None, Option("--from", metavar="STYLE", help="Only this style's sentences.")]
To = Annotated[str | None, Option(metavar="STYLE", help="The target, with over two styles.")]


def _flag(metavar: str, help: str, *names: str, kind: Any = str | None, **rest: Any) -> Any:
    return Annotated[kind, Option(*names, metavar=metavar, help=help, **rest)]


FILE_FLAGS = {
    "encoding": _flag("NAME", "Such as cp1250. Default: guessed."),
    "separator": _flag("CHAR|tab", "Of cells. Default: found."),
}
TEXT_FLAGS = {
    "text_column": _flag("NAME", "The column of text: a name, a number, or A+B joined."),
    "context_column": _flag("NAME", "A column that is read and never edited."),
} | FILE_FLAGS
CORPUS_FLAGS = {
    "style_column": _flag("NAME", "The column of style labels."),
    "styles": _flag(
        "NAME=VALUE[,VALUE]", "Choose, merge and rename labels.", "--style", kind=list[str] | None
    ),
    "pairs": _flag("A,B", "Two columns of pairs, each as HEADER or STYLE=HEADER."),
} | TEXT_FLAGS
TRAINING_FLAGS = {
    "preset": _flag("fast|paper", "Default: fast."),
    "workers": _flag("N", "Default: fits the cluster.", kind=int | None, min=1),
    "seed": _flag("N", "Default: 0.", kind=int | None),
    "config": _flag("FILE", "Settings in YAML, JSON or TOML."),
    "address": Address,
    "max_gpus": _flag(
        "N", "The GPUs to plan for, where a cluster does not say. 0: none.", kind=int | None, min=0
    ),
    "track": _flag("mlflow", "Also log to MLFLOW_TRACKING_URI."),
    "quality": Annotated[
        bool | None,
        Option(help="Give the model a judge, and choose by it. Default: for English."),
    ],
    "to": _flag("STYLE", "Learn to rewrite only into this style.", kind=list[str] | None),
} | CORPUS_FLAGS


def with_flags(shared: dict[str, Any], *without: str) -> Callable[[Command], Command]:
    """Add shared flags to a command. It gets them as `**flags`, named as in the Python API."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(**given | ({"styles": _styles(given["styles"])} if "styles" in given else {}))

        own = list(inspect.signature(command).parameters.values())[:-1]
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
            if name not in without
        ]
        vars(run)["__signature__"] = inspect.Signature(own + added)
        return run

    return decorate


def _styles(flags: list[str] | None) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for flag in flags or ():
        name, equals, values = flag.partition("=")
        if not name.strip() or (equals and not values.strip()):
            raise UserError(f"--style {flag!r}: write NAME=VALUE, for example --style negative=1,2")
        labels.setdefault(name.strip(), []).extend(values.split(",") if equals else [name])
    return labels


def overrides(flags: list[str] | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for flag in flags or ():
        key, equals, value = flag.partition("=")
        if not equals:
            raise UserError(f"--set {flag!r}: write KEY=VALUE, for example --set epochs=3")
        values[key.strip()] = None if value.lower() in ("none", "null") else value
    return values


def print_json_lines(rows: Iterable[object]) -> None:
    for row in rows:
        sys.stdout.write(json.dumps(row) + "\n")
