import json

import pytest

import raytst
from tests import toy_pairs, toys
from tests.cluster.helpers import flags, read_lines

pytestmark = pytest.mark.usefixtures("private_ray")
SOURCE, WANTED = toy_pairs.pair("soup", "awful", " today")


def test_pairs_train_seq2seq_under_ddp_and_are_reported(base, pairs, tmp_path, command):
    run, settings = tmp_path / "run", flags(toy_pairs.QUICK | {"base": base})
    reading = ("--pairs", "rude,polite", "--to", "polite")
    output = command("train", pairs, "--out", run, *reading, "--workers", 2, *settings)
    assert "(seq2seq)" in output
    assert read_lines(run / "metrics.jsonl")[-1]["dev"]["ref_bleu"] > 95
    assert command("transfer", run, "--to", "polite", SOURCE).strip() == WANTED
    command("report", run)
    assert "<ins>" in (run / "report.html").read_text()
    errors = command("train", pairs, "--out", run, *reading[:2], "--resume", status=2).errors
    assert "was started with to=['polite']" in errors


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
    )
    assert [(t["method"], t["status"]) for t in trained.trials] == [(m, "finished") for m in own]
    assert raytst.load(trained).transfer(SOURCE, "polite")[0].text == WANTED
