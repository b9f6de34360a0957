"""A standard file is split by the standard. Any other has one likely reading, or is refused."""

import csv
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raytst import UserError
from raytst.storage import Location
from raytst.tables.reading import Format, open_table
from raytst.tables.table import MAX_LINE
from tests.corpus.test_files import HEADER, ROWS, read, table

CELLS = st.lists(st.sampled_from([*'ab ,;\t|"\n\\é1', "\r\n"]), max_size=12).map("".join)


@given(
    rows=st.integers(2, 5).flatmap(
        lambda width: st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=1)
    ),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_csv_writes_comes_back_unchanged(tmp_path, rows, delimiter, ending, quoting):
    header = ["text", "label", "c", "d", "e"][: len(rows[0])]
    content = table([header, *rows], delimiter=delimiter, lineterminator=ending, quoting=quoting)
    (tmp_path / "a.csv").write_bytes(content.encode())
    opened = open_table(Location.of(tmp_path / "a.csv"), {"text", "label"})
    assert opened.columns == header
    assert [cells for _, cells in opened.rows()] == rows


def test_lines_inside_a_quoted_text_are_no_rows_however_they_look(tmp_path):
    rows = [("my marks:\nsoup,2\nbread,9\nthat is all", "1"), *ROWS]
    assert read(tmp_path / "a.csv", table([HEADER, *rows])) == rows


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1250", ["Zupa była zimna, a kelner się spóźnił", "Świetne łóżko i miła właścicielka"]),
        ("cp1254", ["Çorba soğuktu ve garson kabaydı", "Odamız çok şıktı, teşekkür ederiz"]),
        ("cp1251", ["Суп был холодным, официант опоздал", "Прекрасный номер и вкусный завтрак"]),
        ("cp1252", ["La crème brûlée était déjà froide", "Très bon accueil, à côté de la forêt"]),
        ("cp932", ["スープが冷たくて残念でした", "部屋がとても綺麗でした"]),
    ],
)
def test_legacy_encodings_are_read_or_refused_if_they_show_late(tmp_path, encoding, texts):
    file, rows = tmp_path / "a.csv", [*ROWS[6:], *((text, "1") for text in texts)]
    assert read(file, table([HEADER, *rows]).encode(encoding)) == rows
    late = ROWS[6:] * 400 + rows
    assert read(file, table([HEADER, *late]).encode()) == late
    with pytest.raises(UserError, match=r"line 5616: is not valid utf-8.*--encoding"):
        read(file, table([HEADER, *late]).encode(encoding))
    assert read(file, format=Format(encoding)) == late


def test_a_byte_that_does_not_decode_names_its_line_and_the_flag_settles_it(tmp_path, command):
    content = table([HEADER, *ROWS[6:], ("café", "1")]).encode("cp1252")
    assert ("cafй", "1") in read(tmp_path / "a.csv", content, format=Format("cp1251"))
    errors = command("inspect", tmp_path / "a.csv", "--encoding", "utf-8", status=2).errors
    assert "line 16: is not valid utf-8" in errors


def test_semicolons_win_over_a_comma_in_every_text(tmp_path):
    rows = [(f"well, room {n} was so", ("bad", "good")[n % 2]) for n in range(20)]
    assert read(tmp_path / "a.csv", table(rows, delimiter=";")) == rows


def test_quotes_escaped_by_backslashes(tmp_path):
    rows = [('they call it "fresh", sadly', "0"), *ROWS[6:]]
    options = {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}
    assert read(tmp_path / "a.csv", table([HEADER, *rows], **options)) == rows


def test_nested_texts_and_labels_in_lists(tmp_path):
    lines = (json.dumps({"post": {"text": t, "lang": "en"}, "label": [s]}) for t, s in ROWS)
    assert read(tmp_path / "a.jsonl", "\n".join(lines)) == ROWS


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for fact in [("Exported on", "Monday"), ("Branch", "East"), ("Rows", 20)]:
        book.active.append(fact)
    sheet = book.create_sheet("data")
    for row in [HEADER, *ROWS]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == ROWS


def test_a_surveys_second_header_is_no_row(tmp_path):
    content = table([HEADER, ("What did you think?", "Your rating overall"), *ROWS])
    assert read(tmp_path / "a.csv", content) == ROWS


def test_turkish_labels_that_differ_in_case_are_one(tmp_path):
    labels = ["İYİ", "iyi", "KÖTÜ", "kötü"] * 5
    rows = [(text, label) for (text, _), label in zip(ROWS, labels, strict=True)]
    assert {s for _, s in read(tmp_path / "a.csv", table([HEADER, *rows]))} == {"iyi", "kötü"}


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_huge_cell_is_refused_in_every_format(tmp_path, command, kind):
    path, rows = tmp_path / f"a.{kind}", [*ROWS, ("ha\n" * MAX_LINE, "1")]
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in [HEADER, *rows]:
            book.active.append(row)
        book.active.cell(len(rows) + 1, 1)._value = rows[-1][0] * 10  # openpyxl would cut it
        book.save(path)
    else:
        path.write_text(
            table([HEADER, *rows]) if kind == "csv" else "\n".join(map(json.dumps, records))
        )
    assert "over the limit of 1,000,000 characters" in command("inspect", path, status=2).errors


def test_a_column_of_kinds_that_is_named_text_is_not_the_text(tmp_path):
    rows = [(("sms", "email")[n % 2], *row) for n, row in enumerate(ROWS)]
    assert read(tmp_path / "a.csv", table([("text", "remark", "label"), *rows])) == ROWS


def test_a_workbook_ends_at_its_last_value_and_has_real_line_breaks(tmp_path):
    book = openpyxl.Workbook()
    for row in [HEADER, ("one_x000D_\ntwo", "1"), *ROWS]:
        book.active.append(row)
    book.active.cell(50_000, 9).number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    opened = open_table(Location.of(tmp_path / "a.xlsx"), {"text"})
    assert opened.columns == list(HEADER)
    assert [tuple(cells) for _, cells in opened.rows()] == [("one\ntwo", "1"), *ROWS]


def test_a_corrupt_zip_is_named(tmp_path, command):
    with zipfile.ZipFile(file := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", table(ROWS))
    file.write_bytes(file.read_bytes()[:35] + b"\xff" * 9 + file.read_bytes()[44:])
    assert "a.zip: cannot be unpacked" in command("inspect", file, status=2).errors


def test_a_first_sentence_with_an_odd_label_is_no_header(tmp_path):
    rows = [("The soup was cold.", "unsure"), *ROWS]
    assert read(tmp_path / "a.csv", table(rows)) == rows
