"""Write docs/results.md from the scores that benchmarks/experiments.py has kept.

    python benchmarks/results.py [runs/results]

The page's words are in results.md.j2. Read them again whenever the figures change.
"""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from raytst.runs.ledger import changes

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


def main() -> None:
    folder = Path(sys.argv[1] if sys.argv[1:] else "runs/results")
    data = {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=False, keep_trailing_newline=True
    )
    template = environment.from_string((HERE / "results.md.j2").read_text())
    page = template.render(data=data, table=table, scores=scores, changes=changes)
    (HERE.parent / "docs" / "results.md").write_text(page)


if __name__ == "__main__":
    main()
