import csv
import json

import pytest

import raytst
from tests import toy_pairs, toys
from tests.cluster.helpers import flags, read_lines

pytestmark = pytest.mark.usefixtures("private_ray", "with_judge")
SOURCE, WANTED = toy_pairs.pair("soup", "awful", " today")


@pytest.mark.slow
def test_pairs_train_seq2seq_under_ddp_and_are_reported(base, pairs, tmp_path, command):
    # With more beams, the judge might prefer another kind word to the one that was learnt.
    own = {"base": base, "beams": 1, "learn_all": False}
    run, settings = tmp_path / "run", flags(toy_pairs.QUICK | own)
    reading = ("--pairs", "rude,polite", "--to", "polite")
    output = command("train", pairs, "--out", run, *reading, "--workers", 2, *settings)
    assert "(seq2seq)" in output
    scores = [record["dev"] for record in read_lines(run / "metrics.jsonl") if "dev" in record]
    assert scores[-1]["ref_bleu"] > 95
    assert json.loads((run / "run.json").read_text())["request"]["objective"] == "usable"
    usable = max(each["usable"] for each in scores)
    assert raytst.load(run).info["dev"]["usable"] == usable
    assert f"An estimated {usable:.0f}% of its dev rewrites are usable" in output
    assert output.partition("Picked at random")[2].count("polite ") == 5
    assert command("transfer", run, "--to", "polite", SOURCE).strip() == WANTED
    command("report", run)
    page = (run / "report.html").read_text()
    assert all(part in page for part in ("<ins>", f"An estimated {usable:.0f}%", "Withholding"))
    again = ("train", pairs, "--out", run, *reading, "--resume")
    assert "started with quality" in command(*again, "--no-quality", status=2).errors
    errors = command("train", pairs, "--out", run, *reading[:2], "--resume", status=2).errors
    assert "was started with to=['polite']" in errors


@pytest.mark.slow
def test_a_small_table_is_learnt_whole_and_keeps_its_earlier_scores(base, pairs, tmp_path, command):
    run, settings = tmp_path / "run", flags(toy_pairs.QUICK | {"base": base, "epochs": 1})
    reading = ("--pairs", "rude,polite", "--to", "polite")
    output = command("train", pairs, "--out", run, *reading, "--workers", 2, *settings)
    assert "Picked at random" not in output  # it has no unseen sentences to show
    command("report", run)
    page = (run / "report.html").read_text()
    assert "It was scored before it learnt its dev pairs" in page
    assert f"An estimated {raytst.load(run).info['dev']['usable']:.0f}%" in page


@pytest.mark.slow
def test_a_model_that_goes_on_from_another_keeps_its_judge(generator, pairs, tmp_path, monkeypatch):
    rows = [(*pair, "polite") for pair in toy_pairs.PAIRS[:40]]
    sheet = toy_pairs.write_table(tmp_path / "sheet.csv", rows, ("source", "rewrite", "to"))
    settings = toy_pairs.QUICK | {"epochs": 1}
    raytst.calibrate(generator, corpus=pairs, pairs="rude,polite", out=tmp_path / "old")
    monkeypatch.setenv("RAYTST_JUDGES", str(tmp_path / "nothing"))  # the base has its own
    new = raytst.train(sheet, tmp_path / "b", settings=settings | {"base": str(tmp_path / "old")})
    before, after = (
        raytst.load(m).assess(SOURCE, WANTED, "polite") for m in (tmp_path / "old", new)
    )
    assert before == after != [None]


@pytest.mark.slow
def test_a_sweep_sets_seq2seq_beside_a_word_method(base, pairs, tmp_path):
    config = tmp_path / "sweep.json"
    own = {"seq2seq": toy_pairs.QUICK | {"base": base}, "samlm": toys.SMALL["samlm"]}
    config.write_text(json.dumps(own))
    trained = raytst.sweep(
        pairs,
        tmp_path / "run",
        methods=list(own),
        trials=1,
        trial_budget=1,
        config=config,
        pairs=["rude", "polite"],
        to=["polite"],
        quality=False,
    )
    assert [(t["method"], t["status"]) for t in trained.trials] == [(m, "finished") for m in own]
    assert raytst.load(trained).transfer(SOURCE, "polite")[0].text == WANTED


@pytest.mark.slow
def test_a_sweep_with_quality_is_won_by_the_estimate(toy_corpus, tmp_path, command):
    run, settings = tmp_path / "run", flags(toys.SMALL["samlm"])
    search = ("--method", "samlm", "--trials", 2, "--trial-budget", 1, "--quality")
    output = command("sweep", toy_corpus, "--out", run, *search, *settings)
    trials = list(csv.DictReader((run / "trials.csv").open()))
    # Whether ASHA stops one depends on which reports first, and a stopped trial cannot win.
    usable = [float(trial["usable"]) for trial in trials if trial["status"] == "finished"]
    checks = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    assert usable[0] == max(usable) == max(c["dev"]["usable"] for c in checks if "dev" in c)
    assert f"Best samlm trial: {trials[0]['name']}, dev usable {usable[0]:.1f}" in output
    assert raytst.load(run).info["dev"]["usable"] == usable[0]
    assert "usable" in json.loads((run / "scores.json").read_text())[0]["intervals"]

    options = ("--to", "positive", "--json", "--min-quality", 1, "The soup was awful.")
    assert command("transfer", run, *options, "--workers", 1) == command("transfer", run, *options)
