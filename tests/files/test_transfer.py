import csv
import datetime
import gzip
import io
import json
import os
import resource
import shutil
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raytst import Failure, Rewrite, Rewriter
from raytst.console import printable
from raytst.files import inputs
from raytst.files.transfer import Task, write_results
from raytst.storage import Location

GOOD, BAD = "The soup was tasty.", "The waiter was rude."


@pytest.fixture
def transfer(command, models):
    return lambda *arguments, **options: command(
        "transfer", models("samlm"), "--to", "positive", *arguments, **options
    )


def test_json_has_the_documented_keys(transfer):
    (result,) = transfer(BAD, "--json").json
    keys = ["source", "text", "to", "status", "score", "edits", "quality", "failures", "by"]
    assert list(result) == keys
    assert result["edits"] == [{"start": 15, "end": 19, "replacement": result["text"][15:-1]}]


def test_one_line_out_for_each_line_in(transfer, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_ROWS", 2)
    content = f"{GOOD}\r\n\n  \n{BAD}\n7\u20287\x857\n{GOOD}".encode()
    (tmp_path / "in.txt").write_bytes(content)
    transfer("--input", tmp_path / "in.txt", "--output", tmp_path / "out.txt.gz")
    written = gzip.decompress((tmp_path / "out.txt.gz").read_bytes()).decode()
    lines = written.split("\n")
    assert lines[:3] + lines[4:] == [f"{GOOD}\r", "", "  ", "7\u20287\x857", GOOD, ""]
    assert "rude" not in lines[3]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert transfer() == written


def test_a_table_keeps_its_rows_and_columns_and_holds_no_formula(transfer, tmp_path):
    rows = [
        ["id", "text", "status"],
        ["007", BAD, "-5"],
        ["", "", ""],
        ["=1+1", "@SUM(1)\n2", "NA"],
    ]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    for name in ("out.csv", "out.xlsx", "out.jsonl"):
        transfer("--input", tmp_path / "in.csv", "--output", tmp_path / name)

    with (tmp_path / "out.csv").open(newline="") as file:
        written = list(csv.reader(file, delimiter=";"))
    assert written[0] == ["id", "text", "status", "rewrite", "status_2", "why"]
    assert written[1][:3] + written[1][4:] == [*rows[1], "rewritten", ""]
    assert written[2] == ["", "", "", "", "unchanged", ""]
    assert written[3][:4] == ["'=1+1", "'@SUM(1)\n2", "NA", "'@SUM(1)\n2"]
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A4"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert json.loads((tmp_path / "out.jsonl").read_text().splitlines()[2])["id"] == "=1+1"


def test_parquet_keeps_its_types(transfer, tmp_path):
    table = pa.table({"n": pa.array([1, None], pa.int16()), "body": [BAD, None]})
    pq.write_table(table, tmp_path / "in.parquet")
    transfer("--input", tmp_path / "in.parquet", "--output", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.select(["n", "body"]) == table
    assert written["status"].to_pylist() == ["rewritten", "unchanged"]


def test_the_input_is_never_replaced(transfer, tmp_path):
    (tmp_path / "in.txt").write_text(BAD)
    (tmp_path / "link.txt").symlink_to(tmp_path / "in.txt")
    result = transfer("--input", tmp_path / "link.txt", "--output", tmp_path / "in.txt", status=2)
    assert "never replaced" in result.errors
    assert (tmp_path / "in.txt").read_text() == BAD


def test_a_failure_halfway_leaves_the_old_output(transfer, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_ROWS", 1)
    (tmp_path / "in.csv").write_text("id,text,note\n" + f"1,{BAD},a\n" * 5 + "2,one,two,three\n")
    (tmp_path / "out.csv").write_text("old")
    files = ("--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv")
    result = transfer(*files, "--overwrite", status=2)
    assert "line 7: has 4 cells for 3 columns" in result.errors
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_mask(command, models):
    (result,) = command("mask", models("samlm"), BAD, "--json").json
    assert result["masked"] == "The waiter was <mask>."
    assert sum(token["attribution"] for token in result["tokens"]) == pytest.approx(1, abs=1e-3)
    assert "\x1b" not in command("mask", models("samlm"), "\x1b[2J rude")


def test_control_characters_are_spelt_out():
    assert printable("é\t\x1b[0m\r\u202e") == "é\t\\x1b[0m\\r\\u202e"


def test_a_full_disk_is_one_line_that_names_the_path(transfer, models, tmp_path, monkeypatch):
    rewriter = Rewriter.load(models("samlm"))  # the limit below is on every file of the process
    monkeypatch.setattr(Task, "load", lambda *_: rewriter)
    (tmp_path / "in.txt").write_text(f"{GOOD}\n" * 50)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        result = transfer("--input", tmp_path / "in.txt", "--output", tmp_path / "o.txt", status=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (line,) = result.errors.splitlines()
    assert f"{tmp_path / 'o.txt'}: cannot be written" in line
    assert [file.name for file in tmp_path.iterdir()] == ["in.txt"]


def test_a_wide_table_with_lines_in_its_cells_keeps_its_shape(transfer, tmp_path):
    rows = [[f"a{n}", f'{BAD}\n\n"Why, oh why",{n}\nx,1', "0", "1"] for n in range(6)]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "comment", "toxic", "threat"], *rows])
    transfer("--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8-sig") as file:
        header, *written = csv.reader(file)
    assert header == ["id", "comment", "toxic", "threat", "rewrite", "status", "why"]
    assert [row[:4] for row in written] == rows


def test_only_raytsts_own_unedited_output_is_replaced(transfer, tmp_path):
    out = tmp_path / "out.csv"
    transfer(BAD, "--output", out)
    transfer(GOOD, "--output", out)
    out.write_text(reviewed := out.read_text() + "my notes")
    assert "add --overwrite" in transfer(BAD, "--output", out, status=2).errors
    assert out.read_text() == reviewed
    transfer(BAD, "--output", out, "--overwrite")
    assert BAD in out.read_text()


def test_a_models_files_are_never_replaced(transfer, models, tmp_path):
    files = list(shutil.copytree(models("samlm"), tmp_path / "model").iterdir())
    assert len(files) > 1
    for file in files:
        assert "part of a model" in transfer(BAD, "--output", file, "--overwrite", status=2).errors


@pytest.mark.parametrize("quality", [False, True])
def test_a_withheld_source_is_never_shown_as_a_rewrite(tmp_path, capsys, quality):
    source = inputs.open_input([BAD, f"Hi. {BAD}"], None, inputs.Options(), "")
    rewrites = [
        Rewrite(BAD, BAD, "kind", "withheld", 0, [], failures=[Failure(BAD, "meaning")]),
        Rewrite(f"Hi. {BAD}", "Hi.", "kind", "failed", 0, [], failures=[Failure(BAD, "style")]),
    ]
    task = Task(Location.of(tmp_path), "kind", None, (), quality=quality, min_quality=0.5)
    for name in ("out.txt", "out.csv"):
        results = zip(source.records(), rewrites, strict=True)
        write_results(task, source, results, Location.of(tmp_path / name), False)
        named = capsys.readouterr().err.splitlines()[:2]
        assert named == ["line 1: withheld (meaning)", "line 2: failed (style)"]
    assert (tmp_path / "out.txt").read_text() == "\nHi.\n"
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(r["rewrite"], r["why"]) for r in rows] == [("", "meaning"), ("Hi.", f"style: {BAD}")]


def write_book(path, formula):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [
        ["March"],
        ["zip", "day", "bill", "text"],
        [],
        [601, datetime.date(2025, 3, 4), formula, BAD],
    ]:
        sheet.append(row)
    sheet["A4"].number_format, sheet["D4"].hyperlink = "00000", "https://example.com/"
    book.create_sheet("Notes").append(["Keep this."])
    book.save(path)
    return path


def test_a_workbook_comes_out_as_the_same_workbook(transfer, tmp_path):
    file = write_book(tmp_path / "in.xlsx", "=A4*18")
    transfer("--input", file, "--output", tmp_path / "out.xlsx")
    before, after = map(openpyxl.load_workbook, (file, tmp_path / "out.xlsx"))
    for cell in (cell for sheet in before for row in sheet.rows for cell in row):
        kept = after[cell.parent.title][cell.coordinate]
        assert (kept.value, kept.number_format) == (cell.value, cell.number_format)
    assert after.active["D4"].hyperlink.target == "https://example.com/"
    assert [after.active[at].value for at in ("E2", "F3", "F4")] == ["rewrite", None, "rewritten"]
    assert "formulas in column C" in transfer("--input", file, status=2).errors


def test_a_workbooks_cells_go_into_csv_as_they_are_shown(transfer, tmp_path):
    assert f"00601,2025-03-04,7,{BAD}" in transfer("--input", write_book(tmp_path / "in.xlsx", 7))


def test_a_long_id_keeps_its_digits_in_a_workbook(transfer, tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps({"id": 10**18 + 1, "text": BAD}))
    transfer("--input", tmp_path / "in.jsonl", "--output", tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == str(10**18 + 1)


def test_csv_keeps_its_byte_order_mark_and_reads_back_without_guards(transfer, command, tmp_path):
    (tmp_path / "in.csv").write_text(f"label,text\nbad,@Zoë {BAD}\n", "utf-8-sig")
    transfer("--input", tmp_path / "in.csv", "--output", out := tmp_path / "out.csv")
    assert out.read_bytes().startswith("\ufefflabel,text,rewrite,status,why\r\nbad,'@".encode())
    (row,) = command("inspect", out, "--rows", "--text-column", "text").json
    assert row["text"] == f"@Zoë {BAD}"


@pytest.mark.parametrize("texts", [[], [BAD]])
def test_a_missing_model_is_pointed_to_english(command, texts):
    assert "transfer english" in command("transfer", "--to", "polite", *texts, status=2).errors


def test_rewriting_a_sentence_imports_no_library_for_files(models):
    code = (
        "import atexit, sys; from raytst.cli import main; "
        "atexit.register(lambda: print({'openpyxl', 'chardet', 'ray'} & {*sys.modules})); main()"
    )
    arguments = [sys.executable, "-c", code, "transfer", models("samlm"), "--to", "positive", BAD]
    assert subprocess.check_output(arguments, text=True).splitlines()[1:] == ["set()"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_a_workbook_is_one_line(models, tmp_path):
    (out := tmp_path / "out.xlsx").symlink_to("/dev/full")
    arguments = ["transfer", models("samlm"), "--to", "positive", BAD, "--output", out]
    done = subprocess.run(
        [sys.executable, "-m", "raytst", *arguments], capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "out.xlsx: cannot be written (No space left on device)" in line
