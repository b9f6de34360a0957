"""raytst evaluate, report, masking and ratings."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option, Typer

from raytst import api
from raytst.cli import options as o
from raytst.console import cell, console, printable, table, warn
from raytst.storage import Location

Systems = Annotated[
    list[str],
    Argument(metavar="SYSTEM...", help="Models, or prefixes of files named PREFIX.STYLE."),
]

_MAIN = ("accuracy", "self_bleu", "ref_bleu", "g_score", "perplexity", "joint")
_LOSSES = (
    "sentence_self_bleu",
    "sentence_ref_bleu",
    "copies",
    "empty",
    "repetitive",
    "distinct",
    "same_word",
)

ratings = Typer(help="Write blind rating sheets for people, and read them back.")


@o.with_flags(o.CORPUS_FLAGS)
def evaluate(
    corpus: o.CorpusArgument,
    systems: Systems,
    as_json: o.Json = False,
    judge: Annotated[
        str, Option(metavar="NAME", help="bilstm, bigru, or a Hugging Face classifier.")
    ] = "bilstm",
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Add naturalness, overlap, meteor, embedding, bertscore, all."),
    ] = None,
    language_model: Annotated[
        str | None, Option(metavar="NAME", help="Add perplexity by this Hugging Face model.")
    ] = None,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="For bertscore. Default: FacebookAI/roberta-base.")
    ] = None,
    vectors: Annotated[
        str | None,
        Option(metavar="FILE", help="GloVe vectors for embedding. Default: --encoder's."),
    ] = None,
    source: o.From = None,
    to: o.To = None,
    strength: o.Strength = None,
    quality: Annotated[
        bool, Option("--quality", help="Have models rank their candidates by quality.")
    ] = False,
    baselines: Annotated[
        bool, Option("--baselines", help="With --json, add the copy and human rows.")
    ] = False,
    **flags: Any,
) -> None:
    """Score models and files of outputs on the corpus's test split."""
    rows = api.evaluate(
        corpus,
        systems,
        judge=judge,
        metrics=metric or (),
        language_model=language_model,
        encoder=encoder,
        vectors=vectors,
        source=source,
        to=to,
        strength=strength,
        quality=quality,
        baselines=baselines or not as_json,
        **flags,
    )
    if as_json:
        o.print_json_lines(rows)
    else:
        print_scores(rows, details=True)
    for row in rows:
        for warning in row["warnings"]:
            warn(f"{row['system']} has collapsed: it {warning}")


def print_scores(rows: Sequence[dict[str, Any]], details: bool = False) -> None:

    def shown(row: dict[str, Any], name: str) -> str:
        if row[name] is None:
            return "-"
        low, high = row["intervals"][name]
        star = "*" if row["p_values"].get(name, 1) < 0.05 else ""
        return f"{row[name]:.1f} ±{(high - low) / 2:.1f}{star}"

    def show(names: Sequence[str], values: Any) -> None:
        cells = ([row["system"], *(values(row, name) for name in names)] for row in rows)
        console().print(table(["system", *names], cells), "")

    first = rows[0]
    main = ("usable", *_MAIN) if "usable" in first else _MAIN
    show(main, shown)
    if "usable" in first:
        print("usable is an estimate of the share that a reader would accept, and no rating.\n")
    if details:
        if "usable" in first:
            print(printable(f"What min_quality would make of {first['system']}, by that estimate:"))
            bars = (
                [*point.values(), "#" * round(point["usable"] / 4)]
                for point in first["withholding"]
            )
            console().print(
                table(["min_quality", "% withheld", "% usable of the rest", ""], bars), ""
            )
        show(list(first["directions"]), lambda row, name: row["directions"][name])
        show(_LOSSES, lambda row, name: cell(row[name]))
        extras = [n for n, v in first.items() if isinstance(v, float) and n not in main + _LOSSES]
        for start in range(0, len(extras), 6):
            show(extras[start : start + 6], lambda row, name: f"{row[name]:.3f}")
    print("± is half the 95% bootstrap interval; * differs from the first row (paired, p < 0.05).")
    facts = {**first["signature"], **first["signature"]["versions"]}
    signature = " | ".join(f"{key}: {value}" for key, value in facts.items() if key != "versions")
    print(printable(f"Signature: {signature}"))


def report(
    run: Annotated[str, Argument(metavar="RUN")],
    others: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Runs or models to compare it with.")
    ] = None,
    output: Annotated[str | None, Option(metavar="FILE", help="Default: RUN/report.html.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write one self-contained HTML page about a run."""
    from raytst.files.replacing import checked_output
    from raytst.report.page import write_report
    from raytst.runs.folder import Run

    opened = Run.open(Location.of(run))
    with checked_output(output, overwrite) as given:
        file = given or opened.folder / "report.html"
        write_report(opened, file, [Location.of(other) for other in others or ()])
    print(printable(str(file)))


@o.with_flags(o.CORPUS_FLAGS)
def masking(
    corpus: o.CorpusArgument,
    out: o.Out,
    as_json: o.Json = False,
    sets: o.Sets = None,
    address: o.Address = None,
    **flags: Any,
) -> None:
    """Compare five attribution methods at masking style: SA-MLM's Table 2 and Figure 3."""
    from raytst.cluster.pipeline import study_masking
    from raytst.corpus.lengths import implied_by
    from raytst.errors import import_extra
    from raytst.methods import settings_for
    from raytst.runs.folder import Run

    import_extra("captum", "research")
    opened = api.open_corpus(corpus, **flags)
    settings = settings_for("samlm", "fast", implied_by(opened) | o.overrides(sets))
    rows = study_masking(opened, Run(Location.of(out)), settings, address)
    if as_json:
        o.print_json_lines(rows)
    else:
        console().print(table(list(rows[0]), (list(row.values()) for row in rows)))


@ratings.command("write")
@o.with_flags(o.CORPUS_FLAGS)
def write_sheets(
    corpus: o.CorpusArgument,
    systems: Systems,
    out: Annotated[str, Option(metavar="FOLDER", help="A new folder for the sheets and key.")],
    protocol: Annotated[
        str, Option(metavar="scores|ab", help="Scores of 1 to 5, or A against B.")
    ] = "scores",
    sentences: Annotated[int, Option(min=1, metavar="N", help="Test sentences to draw.")] = 150,
    raters: Annotated[int, Option(min=1, metavar="N", help="One sheet for each.")] = 3,
    seed: Annotated[
        int | None, Option(metavar="N", help="Default: secret, so that the order is too.")
    ] = None,
    source: o.From = None,
    to: o.To = None,
    **flags: Any,
) -> None:
    """Write a shuffled sheet for each rater, and a key that they must not see."""
    from raytst.evaluation import human
    from raytst.evaluation.items import System, test_items

    opened = api.open_corpus(corpus, **flags)
    rated = [System(path, opened, to) for path in systems]
    items = test_items(opened, opened.styles, source, to, rated)
    outputs = {system.name: system.outputs(items) for system in rated}
    human.write_sheets(Location.of(out), items, outputs, protocol, sentences, raters, seed)
    print(printable(f"Give each rater one of {out}/rater-*.csv. Keep {human.KEY} to yourself."))


@ratings.command("read")
def read_sheets(
    folder: Annotated[str, Argument(metavar="FOLDER")], as_json: o.Json = False
) -> None:
    """Turn filled sheets into means or majority votes, and Krippendorff's alpha."""
    from raytst.evaluation import human

    result = human.read_sheets(Location.of(folder))
    if as_json:
        o.print_json_lines([result])
        return
    rows = result["rows"]
    console().print(table(list(rows[0]), (list(row.values()) for row in rows)), "")
    console().print(table(["question", "Krippendorff's alpha"], result["alpha"].items()), "")
    print(f"{result['raters']} raters; {result['blank']} answers were left blank.")
