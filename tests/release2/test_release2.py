"""What ba18a20 stored and the release before it did not. See make.py."""

import json
import math
import shutil
import tarfile
from pathlib import Path

import pytest

import raytst
from raytst.migrations import strictness_of
from tests import toy_pairs
from tests.cluster.conftest import private_ray  # noqa: F401
from tests.cluster.helpers import read_lines
from tests.synthetic.server import serving

SOURCE, WANTED = toy_pairs.pair("soup", "awful", " today")


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release2")
    with tarfile.open(Path(__file__).with_name("frozen.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def record(frozen):
    return json.loads((frozen / "record.json").read_text())


def test_a_generator_answers_as_it_did(frozen, record, command, tmp_path):
    rewriter = raytst.load(frozen / "seq2seq")
    assert rewriter.info == record["info"]
    for old in record["rewrites"]:
        new = rewriter.transfer(old["source"], "polite")[0].to_dict()
        assert {key: new[key] for key in old} == old | {
            "score": pytest.approx(old["score"], abs=1e-3)
        }
    with pytest.raises(raytst.UserError, match="never learnt from contexts"):
        rewriter.transfer(SOURCE, context="How was it?")
    command("report", frozen / "seq2seq", "--output", tmp_path / "report.html")
    assert "<ins>" in (tmp_path / "report.html").read_text()


def test_going_on_from_a_generator_rehearses_its_pairs_and_does_not_pass_them_on(frozen, tmp_path):
    rows = [
        (*toy_pairs.pair(t, "gross", kinder={"gross": "unwise"}), "polite")
        for t in toy_pairs.THINGS
    ]
    rows += [(a.replace("The", "My"), b.replace("The", "My"), to) for a, b, to in rows]
    sheet = toy_pairs.write_table(tmp_path / "sheet.csv", rows, ("source", "rewrite", "to"))
    settings = toy_pairs.QUICK | {"base": str(frozen / "seq2seq" / "model")}
    run = toy_pairs.train(sheet, tmp_path / "run", settings)
    assert raytst.load(run).transfer(SOURCE)[0].text == WANTED
    assert not list((run / "model").rglob("rehearsal*"))


@pytest.mark.usefixtures("with_judge")
def test_an_estimate_becomes_a_judge_of_the_same_styles(frozen, tmp_path):
    rewriter = raytst.load(frozen / "estimated")
    assert (rewriter.styles, rewriter.info["quality"]) == (("polite", "rude"), True)
    forwards, backwards = rewriter.assess([SOURCE, WANTED], [WANTED, SOURCE], "polite")
    assert forwards.style > backwards.style
    strict, lenient = (
        raytst.load(frozen / n).assess(SOURCE, WANTED, "polite")[0] for n in ("strict", "lenient")
    )
    assert strict.usable < lenient.usable

    raytst.calibrate(
        frozen / "strict", corpus=frozen / "pairs.csv", pairs="rude,polite", out=tmp_path / "new"
    )
    assert not {"rehearsal.json", "corpus.json"} & {
        file.name for file in (tmp_path / "new").rglob("*")
    }
    assert raytst.load(tmp_path / "new").transfer(SOURCE)[0].quality


@pytest.mark.parametrize("team", ["strict", "lenient"])
def test_a_calibration_keeps_its_strictness(team):
    """Fitted by ba18a20 with its real judges, which then gave these mean chances of usable.

    Chances are spread widely, so their mean moves by less than each one's log-odds do.
    """
    stored = json.loads(Path(__file__).with_name("calibrations.json").read_text())[team]
    before, after = (math.log(stored[when] / (1 - stored[when])) for when in ("before", "after"))
    assert 1 < strictness_of(stored["calibration"]) / (after - before) < 2


@pytest.mark.slow
@pytest.mark.usefixtures("private_ray")
@pytest.mark.parametrize("name", ["teacher", "student", "lora"])
def test_an_interrupted_run_goes_on(frozen, name, tmp_path, monkeypatch):
    monkeypatch.chdir(frozen)  # its settings name the folder `base`
    run = shutil.copytree(frozen / f"{name}-interrupted", tmp_path / "run")
    kept = {
        f: f.read_bytes()
        for f in (run / "pairs.csv", run / "teacher/model/model.json")
        if f.exists()
    }
    before = read_lines(run / "metrics.jsonl") if name != "teacher" else []
    reading = {"pairs": "rude,polite", "to": "polite"} if name == "lora" else {}
    trained = raytst.train(
        "pairs.csv" if reading else "corpus", run, resume=True, workers=1, **reading
    )
    assert trained.method == "seq2seq"
    assert read_lines(run / "metrics.jsonl")[: len(before)] == before
    assert kept == {file: file.read_bytes() for file in kept}


@pytest.mark.usefixtures("private_ray", "api_key")
def test_stored_answers_are_not_paid_for_again(frozen, record):
    kinder, table = dict(toy_pairs.PAIRS[:200]), frozen / "answered.csv"
    with serving(kinder.get) as server:
        options = {"teacher": server.url, "teacher_model": "large", "describe": {"polite": "kind"}}
        made = raytst.pairs(frozen / "rude.txt", table, resume=True, rows=150, **options)
    assert (made["kept"], len(record["answered"]), len(server.answered)) == (150, 140, 10)
    pairs = [line.split(",")[:2] for line in table.read_text().splitlines()[1:]]
    assert all(kinder[source] == rewrite for source, rewrite in pairs)
