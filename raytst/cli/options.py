"""Arguments that several commands share."""

import json
import sys
from collections.abc import Iterable
from typing import Annotated, Any

from typer import Argument, Option

from raytst.errors import UserError

CorpusArgument = Annotated[
    str,
    Argument(metavar="CORPUS", help="A table, a folder, a URI, or demo, yelp, amazon, imdb, snli."),
]
ModelArgument = Annotated[str, Argument(metavar="MODEL", help="A model folder, or a run.")]
TextColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of text: a name, a number, or A+B joined.")
]
StyleColumn = Annotated[str | None, Option(metavar="NAME", help="The column of style labels.")]
ContextColumn = Annotated[
    str | None, Option(metavar="NAME", help="A column that is read and never edited.")
]
Styles = Annotated[
    list[str] | None,
    Option("--style", metavar="NAME=VALUE[,VALUE]", help="Choose, merge and rename labels."),
]
Pairs = Annotated[
    str | None, Option(metavar="A,B", help="Two columns of pairs, each named after its style.")
]
Targets = Annotated[
    list[str] | None, Option(metavar="STYLE", help="Learn to rewrite only into this style.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Such as cp1250. Default: guessed.")]
Separator = Annotated[str | None, Option(metavar="CHAR|tab", help="Of cells. Default: found.")]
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


def reading(arguments: dict[str, Any]) -> dict[str, Any]:
    """The corpus flags among a command's arguments, as the Python functions take them."""
    labels: dict[str, list[str]] = {}
    for flag in arguments.get("style") or ():
        name, equals, values = flag.partition("=")
        if not name.strip() or (equals and not values.strip()):
            raise UserError(f"--style {flag!r}: write NAME=VALUE, for example --style negative=1,2")
        labels.setdefault(name.strip(), []).extend(values.split(",") if equals else [name])
    names = ("text_column", "style_column", "context_column", "encoding", "separator", "pairs")
    return {name: arguments.get(name) for name in names} | {"styles": labels}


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
