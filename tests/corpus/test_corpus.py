import functools
import hashlib
import http.server
import threading
import zipfile
from collections import Counter
from dataclasses import replace

import pytest

from raytst.corpus import named
from raytst.corpus.corpus import Corpus
from raytst.corpus.sources import Options, Row
from raytst.errors import UserError


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


@pytest.mark.parametrize(
    "pattern",
    ["{split}.{style}", "sentiment.{split}.{style}", "{style}_{split}.txt", "{split}/{style}.txt"],
)
def test_folder_layouts(tmp_path, pattern):
    files = {
        pattern.format(split=split, style=style): f"{style} in {split}\n"
        for split in ("train", "valid", "test")
        for style in ("neg", "pos")
    }
    rows = set(Corpus(write(tmp_path, files | {"README.md": "notes"})).rows())
    assert len(rows) == 6
    assert Row("pos in valid", "pos", "dev") in rows


def test_folders_of_tables(tmp_path):
    by_split = {"train.csv": "text,label\na,x\nb,y\n", "test.csv": "text,label\nc,x\n"}
    assert Row("c", "x", "test") in set(Corpus(write(tmp_path / "a", by_split)).rows())
    by_style = {"rude.csv": "text\ngo away\n", "kind.csv": "text\nplease, stay\n"}
    rows = {row[:2] for row in Corpus(write(tmp_path / "b", by_style)).rows()}
    assert rows == {("go away", "rude"), ("please, stay", "kind")}


def test_made_splits_are_stratified_repeatable_and_share_no_text(tmp_path):
    rows = [f"text {n},{'rare' if n < 100 else 'common'}" for n in range(1100)]
    rows += [f"TEXT  {n},common" for n in range(300)]  # again, and partly under another label
    write(tmp_path, {"a.csv": "\n".join(rows), "b.csv": "\n".join(reversed(rows))})
    made = list(Corpus(tmp_path / "a.csv").rows())
    assert set(made) == set(Corpus(tmp_path / "b.csv").rows())
    assert len({(r.text.split()[1], r.split) for r in made}) == 1100
    counts = Counter((row.style, row.split) for row in made)
    assert all(8 <= counts["rare", split] <= 16 for split in ("dev", "test"))
    assert all(100 <= counts["common", split] <= 170 for split in ("dev", "test"))


def test_inspect_warns_and_escapes(tmp_path, command):
    files = {
        "train.a": "same \x1b[2J[bold]\n" * 30,
        "train.b": "b\n",
        "test.a": "same \x1b[2J[bold]\n",
    }
    result = command("inspect", write(tmp_path, files))
    assert all(word in result.errors for word in ("tiny", "unbalanced", "duplicates", "overlap"))
    assert "same \\x1b[2J[bold]" in result


def test_ten_rows_get_a_clear_refusal(tmp_path, command):
    write(tmp_path, {"a.csv": "".join(f"text number {n},{n % 2}\n" for n in range(10))})
    result = command("train", tmp_path / "a.csv", "--out", tmp_path / "run", status=2)
    assert "has 3 training rows, and needs at least 5" in result.errors
    assert not (tmp_path / "run").exists()


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Point a named corpus at a local server that holds the given files."""
    monkeypatch.setenv("RAYTST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    site = tmp_path / "site"
    site.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def publish(name):
            def checksum(file, real):
                data = (site / file).read_bytes()
                blob = hashlib.sha1(b"blob %d\0%s" % (len(data), data))
                return (hashlib.sha256(data) if len(real) == 64 else blob).hexdigest()

            files = {file: checksum(file, real) for file, real in named.NAMED[name].files.items()}
            base = f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setitem(
                named.NAMED, name, replace(named.NAMED[name], base=base, files=files)
            )

        yield site, publish
        server.shutdown()


def test_a_named_corpus_is_downloaded_checked_and_cached(host, capsys):
    site, publish = host
    write(site, {file: f"{file}\tits rewrite\n" for file in named.NAMED["amazon"].files})
    publish("amazon")
    good = (site / "reference.1").read_text()
    (site / "reference.1").write_text("tampered")
    with pytest.raises(UserError, match="wrong checksum"):
        Corpus("amazon")
    (site / "reference.1").unlink()
    with pytest.raises(UserError, match=r"put these files in .*amazon:\n  http\S+/reference.1$"):
        Corpus("amazon")
    (site / "reference.1").write_text(good)
    corpus = Corpus("amazon")
    assert Row("reference.1", "positive", "test") in set(corpus.rows())
    assert corpus.layout.references["positive"][0].read_bytes() == b"its rewrite\n"
    assert "Li, Jia, He and Liang" in capsys.readouterr().err
    (site / "reference.1").unlink()
    assert Corpus("amazon").styles == ["negative", "positive"]


def test_named_imdb_and_snli(host):
    site, publish = host
    write(site, {file: f"{file}\n" for file in named.NAMED["imdb"].files})
    publish("imdb")
    assert Row("dev.pos", "positive", "dev") in set(Corpus("imdb").rows())
    line = '{"sentence1": "A.", "sentence2": "B.", "gold_label": "%s"}\n'
    with zipfile.ZipFile(site / "snli_1.0.zip", "w") as archive:
        for split in ("train", "dev", "test"):
            content = "".join(line % s for s in ("entailment", "neutral", "contradiction", "-"))
            archive.writestr(f"snli_1.0/snli_1.0_{split}.jsonl", content)
    publish("snli")
    assert Corpus("snli").styles == ["contradiction", "entailment"]
    assert {row.text for row in Corpus("snli").rows()} == {"A. B."}
    assert {row.text for row in Corpus("snli", Options(context_column="sentence1")).rows()} == {
        "B."
    }


def test_a_path_wins_over_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"demo/train.x": "a\n", "demo/train.y": "b\n"}))
    assert Corpus("demo").styles == ["x", "y"]


def test_the_files_are_parsed_once(tmp_path):
    file = tmp_path / "c.csv"
    file.write_text("text,label\n" + "".join(f"row {n},{n % 2}\n" for n in range(25_000)))
    corpus = Corpus(file)
    summary = corpus.summary
    file.unlink()
    rows = list(corpus.rows())
    assert [row.text for row in rows] == [f"row {n}" for n in range(25_000)]
    assert sum(row.split == "train" for row in rows) == summary.training_rows == 21_000


def test_unnamed_columns_are_found_when_the_second_style_comes_late(tmp_path):
    file = tmp_path / "c.csv"
    file.write_text(
        "".join(f"a lamp in room {n},{'dim' if n < 12_000 else 'lit'}\n" for n in range(22_000))
    )
    sizes = {style: sum(counts.values()) for style, counts in Corpus(file).summary.styles.items()}
    assert sizes == {"dim": 12_000, "lit": 10_000}
