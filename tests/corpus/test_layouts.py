"""The layouts that datasets come in, and corpora that are already in memory."""

import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raytst
from raytst.api import open_corpus
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Options
from tests.corpus.test_files import table

TEXTS = [f"the lamp in room {n} was {('dim', 'bright')[n % 2]}" for n in range(20)]
NUMBERS = [n % 2 for n in range(20)]
NAMES = [("dull", "shiny")[n] for n in NUMBERS]
NAMED = sorted(zip(TEXTS, NAMES, strict=True))
LABELLED = table([("text", "label"), *NAMED])


def rows(corpus, **reading):
    return sorted((row.text, row.style) for row in open_corpus(corpus, **reading).rows())


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def lines_of(style):
    return "".join(f"{text}\n" for text, name in NAMED if name == style)


def with_class_names(texts, labels):
    features = {"label": {"names": ["dull", "shiny"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.table({"text": texts, "label": labels}, metadata=metadata)


def test_a_hub_snapshot_has_its_class_names_and_hides_its_test_labels(tmp_path):
    write(tmp_path, {"README.md": "# Lamps", ".gitattributes": "*", "data/.keep": ""})
    pq.write_table(with_class_names(TEXTS, NUMBERS), tmp_path / "data/train-00000-of-00001.parquet")
    pq.write_table(with_class_names(["who knows"], [-1]), tmp_path / "data/test-0-of-1.parquet")
    assert rows(tmp_path) == NAMED
    by_number = rows(tmp_path, styles={"0": [0], "1": [1]})
    assert by_number == sorted(zip(TEXTS, map(str, NUMBERS), strict=True))


def test_save_to_disk(tmp_path):
    write(tmp_path, {"dataset_dict.json": '{"splits": ["train"]}', "train/state.json": "{}"})
    data = with_class_names(TEXTS, NUMBERS)
    with pa.ipc.new_stream(tmp_path / "train/data-00000-of-00001.arrow", data.schema) as stream:
        stream.write_table(data)
    assert rows(tmp_path) == NAMED


FOLDERS = {
    "kaggle": {
        "train.csv": table([("id", "text", "label"), *((n, *r) for n, r in enumerate(NAMED))]),
        "test.csv": table([("id", "text"), *((n, f"unlabelled lamp {n}") for n in range(9))]),
        "sample_submission.csv": table([("id", "label"), *((n, "dull") for n in range(9))]),
    },
    "a folder for each style": {f"{name}/{n}.txt": text for n, (text, name) in enumerate(NAMED)},
    "a style's folder with one file": {
        f"{'test' if n in (0, 19) else 'train'}/{name}/{n}_4.txt": text
        for n, (text, name) in enumerate(NAMED)
    },
    "references that end in .txt": {
        **{f"test.{style}.txt": lines_of(style) for style in ("dull", "shiny")},
        "test.dull.ref0.txt": lines_of("shiny"),
    },
    "texts beside labels": {
        "train_text.txt": "\n".join(TEXTS),
        "train_labels.txt": "\n".join(NAMES),
    },
    "labelled parts": {
        "north.txt": table(NAMED[:10], delimiter="\t"),
        "south.txt": table(NAMED[10:], delimiter="\t"),
    },
}


@pytest.mark.parametrize("name", FOLDERS)
def test_folders(tmp_path, name):
    assert rows(write(tmp_path, FOLDERS[name])) == NAMED


@pytest.mark.parametrize(
    "files",
    [{"lamps.csv": LABELLED}, {f"lamps/{s}.txt": lines_of(s) for s in ("dull", "shiny")}],
    ids=["table", "folder"],
)
def test_a_zip(tmp_path, files):
    with zipfile.ZipFile(tmp_path / "lamps.zip", "w") as archive:
        for name, content in (files | {"__MACOSX/._lamps": "\0"}).items():
            archive.writestr(name, content)
    assert rows(tmp_path / "lamps.zip") == NAMED


def test_a_style_whose_name_holds_the_others(tmp_path):
    write(tmp_path, {"shiny.txt": lines_of("shiny"), "not-shiny.txt": lines_of("dull")})
    assert {style for _, style in rows(tmp_path)} == {"shiny", "not-shiny"}


def test_references_without_a_test_split_get_a_warning(tmp_path, command):
    files = {f"train.{style}": lines_of(style) for style in ("dull", "shiny")}
    result = command("inspect", write(tmp_path, files | {"reference0.dull": "a bright lamp"}))
    assert "reference0.dull" in result + result.errors


def test_tables_in_memory():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"review": TEXTS, "mood": NAMES}, index=range(40, 60))
    assert rows(frame) == rows(pa.Table.from_pandas(frame)) == NAMED
    assert rows(with_class_names(TEXTS, NUMBERS)) == NAMED
    frame["review"] = [7, *TEXTS[1:]]
    assert ("7", "dull") in rows(frame)


def test_what_is_no_corpus_is_named():
    with pytest.raises(raytst.UserError, match="this int is no corpus"):
        raytst.inspect(7)


def test_a_column_of_a_frame_is_rewritten_and_not_its_name(models):
    frame = pytest.importorskip("pandas").DataFrame({"review": ["The soup was awful."], "n": [1]})
    rewriter = raytst.load(models("samlm"))
    expected = rewriter.transfer("The soup was awful.", "positive")
    assert rewriter.transfer(frame[["review"]], "positive") == expected
    assert rewriter.transfer(pa.table(frame[["review"]]), "positive") == expected
    assert rewriter.transfer(frame["review"], "positive") == expected
    with pytest.raises(raytst.UserError, match="column"):
        rewriter.transfer(frame, "positive")


@pytest.mark.parametrize("form", ["Well, the {} lamp is in room {}", "the {} lamp cost {},000"])
def test_a_lone_name_is_a_header_if_no_column_has_labels_and_otherwise_a_title(tmp_path, form):
    texts = {style: [form.format(style, n) for n in range(9)] for style in ("dull", "shiny")}
    files = {f"{style}.csv": "\n".join(["text", *texts[style]]) for style in texts}
    expected = sorted((text, style) for style in texts for text in texts[style])
    assert rows(write(tmp_path / "headers", files)) == expected
    lone = Corpus(tmp_path / "headers" / "dull.csv", Options(one_style=True))
    assert [row.text for row in lone.rows()] == texts["dull"]
    files = {"north.csv": "Reviews\n" + table(NAMED[:10]), "south.csv": table(NAMED[10:])}
    assert rows(write(tmp_path / "titles", files)) == NAMED
