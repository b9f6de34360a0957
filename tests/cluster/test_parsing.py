import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raytst
from raytst import UserError
from raytst.cluster import parsing, pipeline
from raytst.corpus import corpus as corpus_module
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Options
from raytst.runs.folder import Run
from raytst.stages.base import ROWS
from raytst.stages.shards import read_shard, shards_of, write_rows
from raytst.storage import Location
from raytst.tables import binary

pytestmark = pytest.mark.usefixtures("private_ray")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parsing, "LEAST_BYTES", 0)
    monkeypatch.setattr(binary, "PART_ROWS", 100)


def write(file, texts):
    nested = [{"text": text} for text in texts]
    table = pa.table({"data": nested, "label": [f"s{n % 3}" for n in range(len(texts))]})
    pq.write_table(table, file, row_group_size=40)
    return file


def on_ray(path, options=None):
    with parsing.parsed_on_ray(corpus := Corpus(path, options), None):
        return corpus.summary, list(corpus.rows())


def counted(function, sizes):
    """In this process, note the size of each table that the function yields or returns."""

    def note(table):
        sizes.append(len(table))
        return table

    def call(*arguments):
        result = function(*arguments)
        return note(result) if isinstance(result, pa.Table) else map(note, result)

    return call


def test_train_shards_parquet_as_the_driver_would_from_a_sample(tmp_path, monkeypatch, capsys):
    """No column has a known name, the first file is sorted, and the language picks the method."""
    (folder := tmp_path / "corpus").mkdir()
    for number, size in enumerate([45_000, 700, 24_000]):
        texts = [f"Die Lampe {n % 44_000} ist nicht hell" * (n % 50 > 0) for n in range(size)]
        moods = ["n/a" if n % 999 == 5 else "ab"[n > size * 0.8] for n in range(size)]
        table = pa.table({"satz": texts, "ton": moods})
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=1000)
    monkeypatch.setattr(binary, "PART_ROWS", 100_000)  # so one part holds whole shards
    facts = write_rows(expected := Corpus(folder), Location.of(tmp_path / "expected"))

    decoded, fetched, assigner = [], [], corpus_module._Assigner
    monkeypatch.setattr(binary, "DRAWN_FROM", 3000)
    for owner, name, sizes in [
        (pq.ParquetFile, "iter_batches", decoded),
        (assigner, "__call__", fetched),
    ]:
        monkeypatch.setattr(owner, name, counted(getattr(owner, name), sizes))
    monkeypatch.setattr(pipeline, "prepare", lambda *_: pytest.exit("the rows are written"))
    with pytest.raises(pytest.exit.Exception):
        raytst.train(folder, tmp_path / "run", quality=False)
    assert 0 < sum(decoded) <= 3 * 512 + 3000  # each file's first rows, and one sample
    assert sum(fetched) <= 10_000  # for the language

    run = Run(Location.of(tmp_path / "run"))
    assert run.request["methods"] == ["samlm"]
    # Stored runs hold their corpus's fingerprint, so it must never change.
    assert run.request["corpus"] == expected.summary.fingerprint == "c61cb3c7a298"
    assert facts.items() <= run.store.facts(ROWS).items()
    ours, theirs = (
        {file.name: read_shard(file) for file in shards_of(each)}
        for each in (run.store.files(ROWS), Location.of(tmp_path / "expected"))
    )
    assert ours == theirs
    assert [len(shard) for shard in ours.values()] == [20_000] * 3 + [facts["rows"] - 60_000]
    assert pa.concat_tables(ours.values())["row"].to_pylist() == list(range(facts["rows"]))
    assert expected.summary.warnings[0] in capsys.readouterr().err


def test_workers_keep_linked_pairs_in_one_split_as_the_driver_would(tmp_path, capsys):
    numbers = range(600)
    columns = {
        "source": [f"source {n % 250}" for n in numbers],
        "rewrite": [f"rewrite {n}" * (n % 70 > 0) for n in numbers],
        "to": [("warm", "cold")[n % 2] for n in numbers],
    }
    pq.write_table(pa.table(columns), file := tmp_path / "pairs.parquet", row_group_size=200)
    expected = Corpus(file, options := Options(to=["warm"]))
    assert on_ray(file, options) == (expected.summary, list(expected.rows()))
    assert "in 3 parts" in capsys.readouterr().err
    assert (expected.styles, expected.summary.made_splits) == (["cold", "warm"], ["dev", "test"])


def test_workers_give_the_rows_that_the_driver_would(tmp_path, capsys):
    for shard in range(2):
        texts = [f"row {n} of {shard}" * (n % 50 > 0) for n in range(300)]
        write(tmp_path / f"train-{shard}-of-2.parquet", texts)
    summary, rows = on_ray(tmp_path)
    assert "in 6 parts" in capsys.readouterr().err
    assert (summary, rows) == (Corpus(tmp_path).summary, list(Corpus(tmp_path).rows()))
    assert [row.text for row in rows] == [
        f"row {n} of {shard}" for shard in range(2) for n in range(300) if n % 50
    ]
    assert summary.skipped == {"no text": 12}


def test_the_driver_reads_files_that_the_workers_see_otherwise(tmp_path, monkeypatch, capsys):
    for style in "abc":
        (tmp_path / f"train.{style}").write_text("".join(f"{style} {n}x\n" for n in range(30)))
    expected, size_of = list(Corpus(tmp_path).rows()), parsing.size_of
    monkeypatch.setattr(parsing, "size_of", lambda file: size_of(file) + (file.name == "train.b"))
    assert on_ray(tmp_path)[1] == expected
    assert "train.b: a worker cannot read it" in capsys.readouterr().err


def test_a_workers_error_names_the_row_in_the_whole_file(tmp_path, capfd, caplog):
    texts = [f"row {n}" for n in range(1500)]
    texts[1450] = "x" * 1_000_001
    with pytest.raises(UserError, match=r"big\.parquet, line 1451: is over the limit"):
        on_ray(write(tmp_path / "big.parquet", texts))
    assert "Traceback" not in capfd.readouterr().err + caplog.text
