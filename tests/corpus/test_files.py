import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Options
from raytst.errors import UserError
from raytst.storage import Location
from raytst.tables import lines
from tests.toys import SHARED, needs_shared

TEXTS = ['"Fine" food, café', "NA", "007", "null", 'a 12" pizza; cold', "it’s ok…"]
ROWS = [
    (text, str(index % 2))
    for index, text in enumerate(TEXTS + [f"row {n} is so" for n in range(14)])
]
HEADER = ("text", "label")


def table(rows, **options):
    sink = io.StringIO()
    csv.writer(sink, **{"lineterminator": "\n"} | options).writerows(rows)
    return sink.getvalue()


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [(row.text, row.style) for row in Corpus(path, Options(**options)).rows()]


CLEAN = table([HEADER, *ROWS])
FORMS = {
    "clean.csv": CLEAN,
    "semicolons.csv": table([HEADER, *ROWS], delimiter=";"),
    "pipes.txt": table([HEADER, *ROWS], delimiter="|"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16be.csv": CLEAN.encode("utf-16-be"),
    "windows.csv": CLEAN.encode("cp1252"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "headless.csv": table(ROWS),
    "unknown-names.csv": table([("Kommentar", "Note"), *ROWS]),
    "title.csv": "Export of reviews, March\n\n" + CLEAN,
    "hint.csv": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "gaps.csv": CLEAN.replace("\n", "\n,\n\n"),
    "floats.csv": table([HEADER, *((t, f" {s}.0" if len(t) % 2 else s) for t, s in ROWS)]),
    "exponents.csv": table([HEADER, *((t, f"{s}.00E+00") for t, s in ROWS)]),
    "fullwidth.csv": table([HEADER, *((t, "０１"[int(s)]) for t, s in ROWS)]),
    "index.csv": table([("", "a", "b"), *((n, s, t) for n, (t, s) in enumerate(ROWS))]),
    "unquoted.tsv": "".join(f"{t}\t{s}\n" for t, s in ROWS),
    "unquoted.csv": "".join(f"{s},{t}\n" for t, s in [HEADER, *ROWS]),
    "rows.jsonl": "".join(json.dumps({"text": t, "label": int(s)}) + "\n" for t, s in ROWS),
    "array.json": json.dumps([{"text": t, "label": float(s)} for t, s in ROWS], indent=1),
    "fasttext.txt": "".join(f"__label__{s} {t}\n" for t, s in ROWS),
    "labels.txt": "".join(f"{s} {t}\n" for t, s in ROWS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, name):
    assert read(tmp_path / name, FORMS[name]) == ROWS


def test_parquet_and_xlsx(tmp_path):
    columns = {"text": [t for t, _ in ROWS], "label": [float(s) for _, s in ROWS]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    for row in [["A title"], [], HEADER, *((t, int(s)) for t, s in ROWS)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.parquet") == read(tmp_path / "a.xlsx") == ROWS


def test_a_legacy_encoding_of_another_script(tmp_path):
    rows = [(f"送餐很快，味道非常好，下次还会再来{n}", str(n % 2)) for n in range(30)]
    assert read(tmp_path / "a.csv", table([HEADER, *rows]).encode("gbk")) == rows


def test_one_accent_in_english_text(tmp_path):
    rows = [(f"The guide of tour {n} was a pleasure to deal with.", str(n % 2)) for n in range(14)]
    rows.append(("Our driver was naïve.", "0"))
    assert read(tmp_path / "a.csv", table([HEADER, *rows]).encode("cp1252")) == rows


def test_a_json_array_may_be_one_long_line(tmp_path):
    rows = [(f"{n} {'so good ' * 100}!", str(n % 2)) for n in range(1500)]
    assert read(tmp_path / "a.json", json.dumps([{"text": t, "label": s} for t, s in rows])) == rows


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_quoted_newlines_stay_in_their_row(tmp_path, ending):
    rows = [("first, line\n\nthird, line", "1"), *ROWS]
    assert read(tmp_path / "a.csv", table([HEADER, *rows]).replace("\n", ending)) == rows


def test_stray_quotes_that_happen_to_pair_swallow_no_row(tmp_path):
    rows = [('"It began', "1"), ("between", "0"), ('and ended"', "1"), ('"never closed', "0")]
    rows += [("a\x85b\u2028c", "1"), *ROWS[6:]]
    assert read(tmp_path / "a.tsv", "".join(f"{t}\t{s}\n" for t, s in rows)) == rows


def test_labels_differing_in_case_spacing_or_a_full_stop_are_one(tmp_path):
    content = "text,style\na,Very Good\nb, very  good\nc,BAD\nd,bad."
    assert [style for _, style in read(tmp_path / "a.csv", content)] == ["very good"] * 2 + [
        "bad"
    ] * 2


def test_every_skipped_row_is_counted(tmp_path, command):
    file = tmp_path / "a.csv"
    file.write_text(
        "Title\n" + CLEAN + ",1\nno label,\ndash,-\ngap,NaN\nTotal,10\n\ntext,label\nthree,3\n"
    )
    (summary,) = command("inspect", file, "--json", "--style", "bad=0", "--style", "good=1").json
    assert {style: sum(n.values()) for style, n in summary["styles"].items()} == {
        "bad": 10,
        "good": 10,
    }
    assert summary["skipped"] == {
        "title above the header": 1,
        "no text": 1,
        "no style": 3,
        "a spreadsheet's total": 1,
        "empty row": 1,
        "repeated header": 1,
        "label not chosen by --style": 1,
    }


def test_context_and_joined_columns(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("one,two,label\nA dog runs.,It moves.,yes\nA cat sits.,It flies.,no\n")
    assert read(file, text_column="one+two")[0] == ("A dog runs. It moves.", "yes")
    first = next(Corpus(file, Options(context_column="one")).rows())
    assert (first.context, first.text) == ("A dog runs.", "It moves.")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (
            table([("stars", "liked", "words"), *((s, s, t) for t, s in ROWS)]),
            [],
            "'stars' and 'liked'",
        ),
        (CLEAN, ["--text-column", "txt"], "Did you mean 'text'?"),
        (CLEAN, ["--style", "bad=7"], "no row has the label '7'"),
        (CLEAN, ["--style", "a=1", "--style", "b=1.0"], "to two styles"),
        (table([HEADER, *((f"t {n}", n) for n in range(99))]), [], "over 64 styles"),
        ('{"text": "a", "label": 1}\n{"text": \n', [], "line 2: is not valid JSON"),
        (CLEAN + "x" * 1_000_002, [], "line 22: is over the limit"),
        ("\x01\0\0\0\0\x02" * 9, [], "is not text"),
        ("", [], "is empty"),
        (CLEAN + '"never closed,1\nnext,0\n', [], "line 22: a quote is not closed"),
        ('{"text": ["a", "b"], "label": 1}', [], "'text' holds lists"),
    ],
    ids=range(11),
)
def test_mistakes_are_named(tmp_path, command, content, flags, message):
    (tmp_path / "a.csv").write_text(content)
    assert message in command("inspect", tmp_path / "a.csv", *flags, status=2).errors


def test_a_file_that_unpacks_without_end_is_refused(tmp_path):
    with pytest.raises(UserError, match="unpacks to over 512 MiB"):
        read(tmp_path / "a.csv.gz", gzip.compress(b"a,1\n" * (1 << 22)) * 40)
    with (tmp_path / "large.gz").open("wb") as file:
        file.truncate(1 << 28)
    assert lines.unpacked_limit(Location.of(file.name)) > 2 << 30  # an honest large file passes


@given(
    st.binary() | st.text('ab1,\t;"\n\r {}[]:').map(str.encode),
    st.sampled_from(
        [b"", b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xff\xfe", b"text,label\n", b'{"a']
    ),
    st.sampled_from(["a.csv", "a.txt", "a.jsonl"]),
)
def test_any_bytes_give_rows_or_a_clear_error(tmp_path, body, start, name):
    (tmp_path / name).write_bytes(start + body)
    try:
        outcome = sum(sum(n.values()) for n in Corpus(tmp_path / name).summary.styles.values())
    except UserError as error:
        outcome = name in str(error)
    assert outcome


@needs_shared
@pytest.mark.parametrize(
    ("name", "flags", "counts"),
    [
        ("imdb_labelled.txt", "", [500, 500]),
        ("Restaurant_Reviews.tsv", "", [500, 500]),
        (
            "amazon_alexa.tsv",
            "--style-column rating --style negative=1,2 --style positive=5",
            [238, 2246],
        ),
        ("rt-polarity", "", [5331, 5331]),
        ("waimai_10k.csv", "", [7987, 4000]),
    ],
)
def test_real_files(command, name, flags, counts):
    (summary,) = command("inspect", SHARED / "user-files" / name, "--json", *flags.split()).json
    assert [sum(splits.values()) for splits in summary["styles"].values()] == counts
