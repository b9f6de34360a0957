"""raytst assess and calibrate."""

from typing import Annotated, Any

from typer import Argument, Option

from raytst import api
from raytst.cli import options as o
from raytst.console import console, printable, table
from raytst.storage import Location


@o.with_flags(o.FILE_FLAGS)
def assess(
    model: o.ModelArgument = "",
    *,
    input_: Annotated[
        str, Option("--input", metavar="FILE", help="A table of source, rewrite and to.")
    ],
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
    to: Annotated[
        str | None, Option(metavar="STYLE", help="The target of rows that name none.")
    ] = None,
    **flags: Any,
) -> None:
    """Estimate whether any system's rewrites are usable."""
    from raytst.files.assess import write_assessed
    from raytst.files.ratings import Sheet
    from raytst.files.replacing import checked_output

    rewriter = api.load(model)
    sheet = Sheet(Location.of(input_), api.options_of(**flags), rewriter.styles, to)
    with checked_output(output, overwrite, sheet.file, as_json) as file:
        write_assessed(rewriter, sheet, file, as_json)


@o.with_flags(o.CORPUS_FLAGS)
def calibrate(
    model: o.ModelArgument = "",
    *,
    out: Annotated[str, Option(metavar="MODEL", help="The new model folder.")],
    ratings: Annotated[
        str | None, Argument(metavar="[RATINGS]", help="A table of source, rewrite, to, approved.")
    ] = None,
    corpus: Annotated[
        str | None, Option("--corpus", metavar="CORPUS", help="The one that it was trained on.")
    ] = None,
    as_json: o.Json = False,
    **flags: Any,
) -> None:
    """Add a judge to a model, or fit its judge to your own reviews."""
    result = api.calibrate(model, ratings, out=out, corpus=corpus, **flags)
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
