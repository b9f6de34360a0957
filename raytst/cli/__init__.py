"""The command line: arguments and printing. Commands import torch and Ray only when run."""

import os
import sys

import typer

from raytst.cli import data, quality, results, rewriting, training
from raytst.console import note
from raytst.errors import RaytstError, UserError, full_disk_named
from raytst.memory import collect_seldom

app = typer.Typer(
    help="Text style transfer on Ray, from sentences labelled by style, or from pairs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    training.demo,
    data.inspect,
    data.pairs,
    training.train,
    training.sweep,
    rewriting.transfer,
    rewriting.mask,
    rewriting.serve,
    quality.assess,
    quality.calibrate,
    results.evaluate,
    results.report,
    results.masking,
    training.settings,
):
    app.command()(command)
app.add_typer(results.ratings, name="ratings")


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"raytst {version('raytst')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version."),
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    collect_seldom()
    try:
        with full_disk_named("the output"):
            app(arguments, prog_name="raytst")
    except RaytstError as error:
        note(f"error: {error}")
        if sys.unraisablehook is sys.__unraisablehook__:
            sys.unraisablehook = lambda _: None  # a half-written workbook fails again as it closes
        sys.exit(2 if isinstance(error, UserError) else 1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
