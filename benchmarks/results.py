"""Write docs/results.md from scores/, and from scores/papers/, a copy of jobs/reproduce.py's.

    python -m benchmarks.results

The page's words are in results.md.j2. Read them again whenever the figures change.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from benchmarks.claims import Scores, spread, table_of_claims
from raytst.runs.ledger import changes
from raytst.storage import Location

HERE = Path(__file__).parent


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        return "" if value is None else f"{value:.1f}" if isinstance(value, float) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def scores(rows: Sequence[dict[str, Any]], keys: Sequence[str], paper: Any = None) -> str:
    """`paper` maps a system to what its paper reports."""
    keys = [key for key in keys if any(row.get(key) is not None for row in rows)]
    lines = [
        [
            row["system"],
            *(row.get(key) for key in keys),
            *([paper.get(row["system"])] if paper else []),
        ]
        for row in rows
    ]
    return table(["System", *keys, *(["Paper"] if paper else [])], lines)


def plot_strengths(curve: Sequence[dict[str, Any]], systems: Sequence[dict[str, Any]]) -> None:
    figure = Figure((7, 4.4), layout="constrained")
    axes = figure.subplots()
    others = [r for r in systems if r["accuracy"] > 70 and r["system"] != "raytst editor"]
    for rows, style, label in (
        (curve, "o-", "editor, by strength"),
        (others, "s", "other systems"),
    ):
        points = [(row["self_bleu"], row["accuracy"]) for row in rows]
        axes.plot(*zip(*points, strict=True), style, markersize=4, label=label)
        for row, point in zip(rows, points, strict=True):
            axes.annotate(row["system"], point, (4, 3), textcoords="offset points", size=7)
    axes.set(xlabel="self-BLEU", ylabel="accuracy")
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(HERE.parent / "docs" / "images" / "strength.png", dpi=110)


def main() -> None:
    data = {file.stem: json.loads(file.read_text()) for file in HERE.glob("scores/*.json")}
    plot_strengths(data["strengths"]["rows"], data["published-yelp"]["rows"])
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=False, keep_trailing_newline=True
    )
    template = environment.from_string((HERE / "results.md.j2").read_text())
    papers = Location.of(HERE / "scores" / "papers")
    tools = {"scores": scores, "changes": changes, "spread": spread}
    page = template.render(tools, data=data, claims=table_of_claims(papers), papers=Scores(papers))
    (HERE.parent / "docs" / "results.md").write_text(page)


if __name__ == "__main__":
    main()
