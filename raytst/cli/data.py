"""raytst inspect."""

import itertools
from dataclasses import asdict
from typing import Annotated

from typer import Option

from raytst.cli import options as o
from raytst.errors import UserError


def inspect(
    corpus: o.CorpusArgument,
    as_json: o.Json = False,
    rows: Annotated[bool, Option("--rows", help="Print each row as read, as JSON Lines.")] = False,
    text_column: o.TextColumn = None,
    style_column: o.StyleColumn = None,
    context_column: o.ContextColumn = None,
    style: o.Styles = None,
    pairs: o.Pairs = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
) -> None:
    """Show how a corpus is understood."""
    from raytst.api import open_corpus
    from raytst.console import console, note, printable, table, warn

    if rows and as_json:
        raise UserError("--json and --rows print different things. Choose one.")
    opened = open_corpus(corpus, **o.reading(locals()))
    summary = opened.summary
    skipped = [f"Skipped {count:,} rows: {reason}" for reason, count in summary.skipped.items()]
    if rows:
        o.print_json_lines(
            {key: value for key, value in row._asdict().items() if value} for row in opened.rows()
        )
        for line in skipped:
            note(line)
    elif as_json:
        o.print_json_lines([asdict(summary)])
    else:
        for file, description in summary.files.items():
            print(printable(f"{file}: {description}"))
        if summary.made_splits:
            print(f"Held out of the training rows: {' and '.join(summary.made_splits)}")
        print(*skipped, "", sep="\n")
        counts = ([name, *sizes.values()] for name, sizes in summary.styles.items())
        console().print(table(["style", "train", "dev", "test"], counts), "")
        if summary.pairs:
            counts = ([name, *sizes.values()] for name, sizes in summary.pairs.items())
            console().print(table(["pairs into", "train", "dev", "test"], counts), "")
        first = itertools.islice(opened.rows(), 4 if summary.pairs else 3)
        console().print(table(["style", "first rows"], ([r.style, r.text] for r in first)))
    for warning in summary.warnings:
        warn(warning)
