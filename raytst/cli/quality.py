"""raytst assess and calibrate."""

from typing import Annotated

from typer import Argument, Option

from raytst.cli import options as o


def assess(
    model: o.ModelArgument,
    input_: Annotated[
        str, Option("--input", metavar="FILE", help="A table of source, rewrite and to.")
    ],
    output: o.Output = None,
    as_json: o.Json = False,
    to: Annotated[
        str | None, Option(metavar="STYLE", help="The target of rows that name none.")
    ] = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
) -> None:
    """Estimate whether any system's rewrites are usable."""
    from raytst import api
    from raytst.files.assess import write_assessed
    from raytst.files.ratings import Sheet
    from raytst.storage import Location

    rewriter = api.load(model)
    sheet = Sheet(Location.of(input_), api.options_of(**o.reading(locals())), rewriter.styles, to)
    write_assessed(rewriter, sheet, Location.of(output) if output else None, as_json)


def calibrate(
    model: o.ModelArgument,
    out: Annotated[str, Option(metavar="MODEL", help="The new model folder.")],
    ratings: Annotated[
        str | None, Argument(metavar="[RATINGS]", help="A table of source, rewrite, to, approved.")
    ] = None,
    corpus: Annotated[
        str | None, Option("--corpus", metavar="CORPUS", help="The one that it was trained on.")
    ] = None,
    as_json: o.Json = False,
    text_column: o.TextColumn = None,
    style_column: o.StyleColumn = None,
    context_column: o.ContextColumn = None,
    style: o.Styles = None,
    pairs: o.Pairs = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
) -> None:
    """Add the quality estimate to a model, or fit it to your own ratings."""
    from raytst import api
    from raytst.console import console, printable, table
    from raytst.storage import Location

    result = api.calibrate(model, ratings, out=out, corpus=corpus, **o.reading(locals()))
    if as_json:
        return o.print_json_lines([result])
    if ratings:
        print(
            f"Agreement with {result['ratings']} ratings, each held out of the fit that judged it:"
        )
        rows = ([when, *result[when].values()] for when in ("before", "after"))
        console().print("", table(["", *result["before"]], rows), "")
    if "usable" in result["dev"]:
        print(f"An estimated {result['dev']['usable']:.0f}% of its dev rewrites are usable.")
    print(printable(f"Model: {Location.of(out)}"))
