import csv

import numpy as np
import pytest

from raytst.evaluation.human import alpha
from tests import toys


@pytest.fixture
def write(toy_corpus, tmp_path, command):
    for name, word in (("alpha", "=good"), ("omega", "poor")):
        for style in toys.STYLES:
            lines = (toy_corpus / f"test.{style}").read_text().splitlines()
            (tmp_path / f"{name}.{style}").write_text("".join(f"{word} {line}\n" for line in lines))
    systems = [tmp_path / "alpha", tmp_path / "omega"]
    flags = ["--out", tmp_path / "sheets", "--sentences", 20, "--seed", 0]
    return lambda *more, **options: command(
        "ratings", "write", toy_corpus, *systems, *flags, *more, **options
    )


def fill(sheet, answer):
    """Answer as a rater would, and save as a European spreadsheet does."""
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    with sheet.open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(row | answer(row) for row in rows)
    return rows


def test_scores(write, tmp_path, command):
    write("--raters", 2)
    sheets = sorted((tmp_path / "sheets").glob("rater-*"))
    assert "alpha" not in sheets[0].read_text()
    assert "exists" in write(status=2).errors
    orders = [
        fill(sheet, lambda row, n=n: {"style": 5 if "good" in row["rewrite"] else 1, "content": n})
        for n, sheet in enumerate(sheets, 3)
    ]
    assert orders[0] != orders[1]
    assert not any(row["rewrite"].startswith("=") for row in orders[0])
    (result,) = command("ratings", "read", tmp_path / "sheets", "--json").json
    assert [[row[q] for q in ("style", "content", "fluency")] for row in result["rows"]] == [
        [5, 3.5, None],
        [1, 3.5, None],
    ]
    assert (result["alpha"]["style"], result["blank"]) == (1, 80)


def test_a_against_b(write, tmp_path, command):
    write("--protocol", "ab")
    first, second, third = sorted((tmp_path / "sheets").glob("rater-*"))
    rows = fill(first, lambda row: {"better": "A" if "good" in row["a"] else "B"})
    assert 3 < sum("good" in row["a"] for row in rows) < 17
    fill(
        second,
        lambda row: {"better": "Both good" if row["id"] == "1" else "ab"["good" in row["b"]]},
    )
    fill(third, lambda row: {"better": "both bad"})
    (result,) = command("ratings", "read", tmp_path / "sheets", "--json").json
    assert sum(row[str(tmp_path / "alpha")] for row in result["rows"]) == 19
    assert sum(row["no agreement"] for row in result["rows"]) == 1
    third.write_text(third.read_text().replace("both bad", "maybe", 1))
    assert "line 2: better is 'maybe'" in command("ratings", "read", third.parent, status=2).errors


def test_alpha_by_hand():
    # Three 0s and five 1s. The observed disagreement is 2/8, and the expected 2·3·5/(8·7).
    answers = np.array([[0, 0, 1, 1], [0, 1, 1, 1]], float)
    assert alpha(answers, "nominal") == pytest.approx(1 - (2 / 8) / (30 / 56), abs=1e-4)
