import csv
import gzip
import io
import json
import resource

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raytst.console import printable
from raytst.files import inputs

GOOD, BAD = "The soup was tasty.", "The waiter was rude."


@pytest.fixture
def transfer(command, models):
    return lambda *arguments, **options: command(
        "transfer", models("samlm"), "--to", "positive", *arguments, **options
    )


def test_json_has_the_documented_keys(transfer):
    (result,) = transfer(BAD, "--json").json
    assert list(result) == ["source", "text", "to", "status", "score", "edits", "quality"]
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
    assert written[0] == ["id", "text", "status", "rewrite", "status_2"]
    assert written[1][:3] + written[1][4:] == [*rows[1], "rewritten"]
    assert written[2] == ["", "", "", "", "unchanged"]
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
    result = transfer("--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv", status=2)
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


def test_a_full_disk_is_one_line_that_names_the_path(transfer, tmp_path):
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
    assert header == ["id", "comment", "toxic", "threat", "rewrite", "status"]
    assert [row[:4] for row in written] == rows
