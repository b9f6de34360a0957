"""Spearman's correlation of the judge with people's ratings, which it never learnt.

python -m benchmarks.people TABLE.csv ...

A table has source, rewrite, meaning, and perhaps fluency, on any scale.
"""

import csv
import sys

from scipy.stats import spearmanr

from raytst.quality.base import Case
from raytst.quality.judge import open_judge
from raytst.quality.shipped import shipped_judge
from raytst.quality.texts import assess


def main(files: list[str]) -> None:
    judge = open_judge(shipped_judge(), "cpu")
    for file in files:
        with open(file, newline="") as source:
            rows = list(csv.DictReader(source))
        found = assess(judge, [Case(row["source"], row["rewrite"], None) for row in rows])
        for question, column in (("meaning", "meaning"), ("language", "fluency")):
            if column in rows[0]:
                judged = ((q, row) for q, row in zip(found, rows, strict=True) if q)
                pairs = [(getattr(q, question), float(row[column])) for q, row in judged]
                print(f"{file}, {question}: {spearmanr(pairs).statistic:.2f} on {len(pairs)}")


if __name__ == "__main__":
    main(sys.argv[1:])
