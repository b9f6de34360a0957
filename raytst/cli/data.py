"""raytst inspect and pairs."""

import itertools
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from raytst import api
from raytst.cli import options as o
from raytst.console import console, note, printable, table, warn
from raytst.errors import UserError


@o.with_flags(o.CORPUS_FLAGS)
def inspect(
    corpus: o.CorpusArgument,
    as_json: o.Json = False,
    rows: Annotated[bool, Option("--rows", help="Print each row as read, as JSON Lines.")] = False,
    **flags: Any,
) -> None:
    """Show how a corpus is understood."""
    if rows and as_json:
        raise UserError("--json and --rows print different things. Choose one.")
    opened = api.open_corpus(corpus, **flags)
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


@o.with_flags(o.CORPUS_FLAGS, "context_column", "pairs")
def pairs(
    corpus: o.CorpusArgument,
    out: Annotated[str, Option(metavar="FILE", help="The table to write.")],
    teacher: Annotated[
        str, Option(metavar="MODEL|URL", help="A raytst model, or an OpenAI-compatible API.")
    ],
    teacher_model: Annotated[str | None, Option(metavar="NAME", help="The API's model.")] = None,
    to: Annotated[
        list[str] | None, Option(metavar="STYLE", help="Make pairs only into this style.")
    ] = None,
    describe: Annotated[
        list[str] | None, Option(metavar="STYLE=WORDS", help="Tell an API what a style is.")
    ] = None,
    rows: Annotated[
        int | None, Option(min=1, metavar="N", help="Sources to try. Default for an API: 2,000.")
    ] = None,
    min_quality: Annotated[
        float | None,
        Option(metavar="0..1", help="Default: 0.7 for a model with a judge, and else 0."),
    ] = None,
    concurrency: Annotated[
        int, Option(min=1, metavar="N", help="Requests in flight, over the whole cluster.")
    ] = 8,
    resume: Annotated[bool, Option("--resume", help="Ask only for what is missing.")] = False,
    address: o.Address = None,
    **flags: Any,
) -> None:
    """Have a teacher rewrite a corpus into a table of pairs. OPENAI_API_KEY is an API's key."""
    described = {}
    for flag in describe or ():
        name, _, words = flag.partition("=")
        if not (name.strip() and words.strip()):
            raise UserError(f"--describe {flag!r}: write STYLE=WORDS, such as formal='no slang'")
        described[name.strip()] = words.strip()
    made = api.pairs(
        corpus,
        out,
        teacher=teacher,
        teacher_model=teacher_model,
        to=to,
        describe=described,
        rows=rows,
        min_quality=min_quality,
        concurrency=concurrency,
        resume=resume,
        address=address,
        **flags,
    )
    print(printable(f"Kept {made['kept']:,} of {made['tried']:,} pairs in {out}"))
    for reason, count in made["dropped"].items():
        print(f"Dropped {count:,}: {reason}")
    if made["tokens_in"]:
        print(f"Tokens used: {made['tokens_in']:,} in, {made['tokens_out']:,} out")
