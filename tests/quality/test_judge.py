"""The shipped judge, as users meet it."""

import csv
import json
from functools import partial

import openpyxl
import pyarrow.parquet as pq
import pytest

import raytst
from raytst.api import open_corpus
from raytst.runs.judging import starting_judge
from raytst.runs.objective import choose_objective
from tests import toys
from tests.toy_pairs import write_table

BAD, GOOD = "The waiter was rude.", "The waiter was friendly."
FIGURES = ["quality_usable", "quality_style", "quality_meaning", "quality_language"]
HEADER = ("source", "rewrite", "to", "approved")


def test_calibrate_adds_a_judge_and_changes_no_rewrite(judged, models, monkeypatch):
    monkeypatch.setenv("RAYTST_JUDGES", "/nowhere")  # the model has its own copy
    old, new = raytst.load(models("samlm")), raytst.load(judged)
    assert new.transfer(BAD, "positive")[0].text == old.transfer(BAD, "positive")[0].text
    assert (old.info["quality"], new.info["quality"]) == (False, True)
    assert old.info["id"] != new.info["id"]
    assert 0 < new.info["dev"]["usable"] < 100

    (rewrite,) = new.transfer(f"{BAD} The soup was awful.", "positive", quality=True)
    (quality,) = new.assess(rewrite.source, rewrite.text, "positive")
    assert vars(quality) == pytest.approx(vars(rewrite.quality), abs=0.01)
    assert quality.usable <= min(quality.style, quality.meaning, quality.language)
    with pytest.raises(raytst.UserError, match=r"quality is unavailable.*raytst calibrate"):
        old.transfer(BAD, "positive", quality=True)


def test_no_figure_is_made_up(judged):
    rewriter = raytst.load(judged)
    pairs = [
        ("Das Essen war kalt und der Kellner unhöflich.", "Das Essen war warm."),
        ("", GOOD),
        ("The soup was cold. " * 90, GOOD),
        (BAD, ""),
        (BAD, "the waiter was RUDE"),
        (f"{BAD} \ud83d </s>", f"{GOOD} \u200b 😡"),
    ]
    *unread, empty, copy, odd = rewriter.assess(*zip(*pairs, strict=True), to="positive")
    assert unread == [None] * 3
    assert (empty.usable, copy.meaning, copy.language) == (0, 1, 1)
    assert 0 < odd.usable < 1
    (unstyled,) = rewriter.assess(BAD, GOOD)
    assert (unstyled.usable, unstyled.style) == (None, None)
    assert rewriter.transfer(pairs[0][0], "positive", min_quality=0.01)[0].status == "withheld"
    with pytest.raises(raytst.UserError, match="unknown style 'formal'"):
        rewriter.assess(BAD, GOOD, "formal")
    with pytest.raises(raytst.UserError, match="1 rewrites for 2 sources"):
        rewriter.assess([BAD, BAD], [GOOD])


@pytest.mark.parametrize(
    ("text", "reason"),
    [("Суп был очень холодный", "knows only English"), (BAD, "lacks cross-encoder")],
)
def test_unavailable_quality_is_an_error_if_asked_for_and_else_a_warning(
    tmp_path, capsys, text, reason
):
    rows = [(f"{text} {n}", f"{text} {n}!") for n in range(40)]
    corpus = open_corpus(write_table(tmp_path / "pairs.csv", rows), pairs="rude,polite")
    with pytest.raises(raytst.UserError, match=f"quality is unavailable: .*{reason}"):
        choose_objective(True, partial(starting_judge, corpus), {})
    assert choose_objective(False, partial(starting_judge, corpus), {}) == "joint"
    assert reason not in capsys.readouterr().err
    assert choose_objective(None, partial(starting_judge, corpus), {}) == "joint"
    assert reason in capsys.readouterr().err


def test_a_sheet_is_written_reviewed_and_read_back(judged, tmp_path, command):
    texts = list(dict.fromkeys(row.text for row in toys.ROWS if row.style == "negative"))[:40]
    file = write_table(tmp_path / "in.csv", [(t, "web") for t in texts], ("review", "Source"))
    sheet = tmp_path / "sheet.xlsx"
    command("transfer", judged, "--to", "positive", "--input", file, "--quality", "--output", sheet)
    book = openpyxl.load_workbook(sheet)
    header, *rows = book.active.values
    review = ["source", "rewrite", "to", "status", "why", *FIGURES, "approved", "correction"]
    assert list(header) == ["review", "Source_2", *review]
    assert [row[2] for row in rows] == texts
    for line in range(2, 38):  # the last four stay unreviewed
        book.active.cell(line, 12, ["x", "No", 0][line % 3])
    book.active.cell(4, 13, GOOD)
    book.save(sheet)

    assert sum(raytst.inspect(sheet)["pairs"]["positive"].values()) == 12 + 1
    (result,) = command("calibrate", judged, sheet, "--out", tmp_path / "ours", "--json").json
    before, after = result["before"], result["after"]
    assert (result["ratings"], after["rated_share"]) == (36, 33.3)
    assert abs(after["estimated_share"] - 33.3) < abs(before["estimated_share"] - 33.3)
    ours, shipped = (
        raytst.load(m).assess(BAD, GOOD, "positive")[0] for m in (tmp_path / "ours", judged)
    )
    assert ours.usable < shipped.usable
    assert (
        "not overwritten" in command("calibrate", judged, sheet, "--out", judged, status=2).errors
    )


@pytest.mark.parametrize(
    ("rows", "header", "message"),
    [
        ([(BAD, GOOD, "positive", "y")] * 9, HEADER, "approves 9 rewrites and rejects 0"),
        ([(BAD, GOOD, "positive", "maybe")], HEADER, "line 2: approved is 'maybe'"),
        ([(BAD, GOOD, "postive", "y")], HEADER, "line 2: unknown style 'postive'"),
        ([(BAD, GOOD, "positive")], HEADER[:3], "'approved'"),
    ],
)
def test_bad_ratings_are_named(judged, tmp_path, command, rows, header, message):
    file, out = write_table(tmp_path / "ratings.csv", rows, header), tmp_path / "out"
    assert message in command("calibrate", judged, file, "--out", out, status=2).errors
    assert not out.exists()


def test_assess_keeps_every_row_and_column(judged, tmp_path, command):
    file = tmp_path / "rewrites.csv"
    file.write_text(
        f"Our rewrites\n\nID;Source;Rewrite;To\n007;{BAD};{GOOD};Positive\n\n8;{BAD};=1+1;\n"
    )
    wanted = raytst.load(judged).assess([BAD, BAD], [GOOD, "=1+1"], ["positive", None])
    assert command("assess", judged, "--input", file, "--json").json == list(map(vars, wanted))
    header, first, second = csv.reader(
        command("assess", judged, "--input", file).splitlines(), delimiter=";"
    )
    assert header == ["ID", "Source", "Rewrite", "To", *FIGURES]
    assert (first[0], float(first[4]), second[2], second[4]) == (
        "007",
        wanted[0].usable,
        "'=1+1",
        "",
    )
    command("assess", judged, "--input", file, "--output", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")[FIGURES[0]].to_pylist() == [
        wanted[0].usable,
        None,
    ]


def test_min_quality_alone_gives_a_table_to_publish(judged, tmp_path, command):
    options = ("transfer", judged, "--to", "positive", BAD, "--min-quality", 1)
    assert "1 withheld" in command(*options, "--output", tmp_path / "out.jsonl").errors
    row = json.loads((tmp_path / "out.jsonl").read_text())
    assert (row["text"], row["rewrite"], row["status"]) == (BAD, "", "withheld")


def test_evaluate_leads_with_the_estimate_for_every_system(judged, models, toy_corpus, command):
    plain, own = raytst.evaluate(toy_corpus, models("samlm"), judged)
    low, high = own["intervals"]["usable"]
    assert low < plain["usable"] == own["usable"] < high
    assert own["withholding"][0] == {
        "min_quality": 0,
        "withheld": 0,
        "usable": round(own["usable"], 1),
    }
    assert "usable" not in raytst.evaluate(toy_corpus, judged, quality=True)[0]
    output = command("evaluate", toy_corpus, judged)
    assert output.split()[:2] == ["system", "usable"]
    assert "is an estimate" in output


def test_the_judge_knows_the_rubrics_examples(judged):
    rewrites = [
        "The room was spotless and the staff were friendly.",
        "The room was spotless and the staff were rude.",
        "The pizza was delicious.",
        "The room was friendly clean and the were staff great.",
    ]
    good, mixed, other, broken = raytst.load(judged).assess(
        ["The room was dirty and the staff were rude."] * 4, rewrites, "positive"
    )
    assert good.usable > 0.5 > max(mixed.usable, other.usable, broken.usable)
    assert good.style > mixed.style + 0.2
    assert good.meaning > other.meaning + 0.2
    assert good.language > broken.language + 0.2
