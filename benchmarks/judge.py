"""How well the shipped judge agrees with ratings that it did not learn.

python -m benchmarks.judge [RATED.csv ...]

Each further table has source, rewrite, to, and 1 or 0 under style, meaning and language.
"""

import csv
import sys
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from raytst.console import console, table
from raytst.quality.base import QUESTIONS, Case
from raytst.quality.judge import LearntJudge
from raytst.quality.ratings import Rating, ratings
from raytst.quality.shipped import shipped_judge

COLUMNS = ["ratings", "rewrites", "AUC", "rated", "estimated", "pass", "of those usable"]
COLUMNS += ["usable that pass", "others caught"]


def read(file: str) -> list[Rating]:
    with open(file, newline="") as source:
        return [
            Rating(
                Case(row["source"], row["rewrite"], row["to"]),
                tuple(int(row[question]) for question in QUESTIONS),
                row.get("system", ""),
                file,
            )
            for row in csv.DictReader(source)
        ]


def figures(rows: Sequence[tuple[bool, float, bool]]) -> list[object]:
    usable, chances, passes = map(np.array, zip(*rows, strict=True))
    auc = roc_auc_score(usable, chances) if 0 < usable.sum() < len(usable) else None
    shares = [usable, chances, passes, usable[passes], passes[usable], ~passes[~usable]]
    return [len(usable), auc, *(round(100 * each.mean()) if len(each) else None for each in shares)]


def main(files: Sequence[str]) -> None:
    rated = [r for file in files for r in read(file)] or [
        r for r in ratings() if r.split != "train"
    ]
    verdicts = LearntJudge.load(shipped_judge()).verdicts([rating.case for rating in rated])
    groups = defaultdict(list)
    for rating, verdict in zip(rated, verdicts, strict=True):
        row = (rating.usable, *((verdict.usable, verdict.passes) if verdict else (0.0, False)))
        groups[f"{rating.split}: all"].append(row)
        groups[f"{rating.split}: {rating.writer}"].append(row)
    console().print(table(COLUMNS, ([name, *figures(groups[name])] for name in sorted(groups))))


if __name__ == "__main__":
    main(sys.argv[1:])
