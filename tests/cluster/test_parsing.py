import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raytst import UserError
from raytst.cluster import parsing
from raytst.corpus.corpus import Corpus
from raytst.corpus.splits import text_key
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


def on_ray(path):
    with parsing.parsed_on_ray(corpus := Corpus(path), None):
        return corpus.summary, list(corpus.rows())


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


def test_the_driver_reads_a_file_that_the_workers_do_not_see_as_it_does(tmp_path, monkeypatch):
    for style in "abc":
        (tmp_path / f"train.{style}").write_text("".join(f"{style} {n}x\n" for n in range(30)))
    expected, size_of, here = list(Corpus(tmp_path).rows()), parsing.size_of, []
    monkeypatch.setattr(parsing, "size_of", lambda file: size_of(file) + (file.name == "train.b"))
    monkeypatch.setattr(
        "raytst.corpus.parsing.text_key", lambda text: here.append(text) or text_key(text)
    )
    assert on_ray(tmp_path)[1] == expected
    assert here == [f"b {n}x" for n in range(30)]


def test_a_workers_error_names_the_row_in_the_whole_file(tmp_path, capfd, caplog):
    texts = [f"row {n}" for n in range(1500)]
    texts[1450] = "x" * 1_000_001
    with pytest.raises(UserError, match=r"big\.parquet, line 1451: is over the limit"):
        on_ray(write(tmp_path / "big.parquet", texts))
    assert "Traceback" not in capfd.readouterr().err + caplog.text
