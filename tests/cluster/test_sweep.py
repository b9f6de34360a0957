import csv
import json
import os
import signal
import time
from types import SimpleNamespace

import pytest
import ray
import yaml

import raytst
from raytst.cli.jobs import completed
from raytst.cluster.searcher import GentleAsha, LedgerSearch, MethodsInTurn
from raytst.cluster.train import MAX_FAILURES, fit_in_task
from raytst.corpus.corpus import Corpus
from raytst.errors import RaytstError, UserError
from raytst.methods.settings import Range
from raytst.runs.config import resolve
from raytst.runs.fitting import STOP
from raytst.runs.folder import Run
from raytst.runs.ledger import Ledger
from raytst.runs.search import Clock, SweepSpec
from raytst.storage import Location
from tests import toys
from tests.cluster.helpers import QUICK, read_lines, wait_for


def search(tmp_path, config, methods=None):
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(config))
    return SweepSpec.resolve(methods, {}, tmp_path / "sweep.yaml", {}, Corpus("demo"), {})


def test_a_config_changes_ranges_adds_settings_and_fixes_others(tmp_path):
    config = {"epochs": [1, 2], "tau": 0.3, "samlm": {"lambda_eps": {"low": 0, "high": 0.5}}}
    samlm, racoln = search(tmp_path, config).spaces
    assert samlm.dimensions == {"epochs": [1, 2], "lambda_eps": Range(0, 0.5)}
    assert list(racoln.dimensions) == [
        "epochs",
        *(f"lambda_{loss}" for loss in ("content", "cycle", "self", "style")),
    ]
    assert racoln.base.tau == 0.3


def test_all_methods_are_scored_on_the_same_dev_sentences(tmp_path):
    spaces = search(tmp_path, {}, ["editor", "samlm"]).spaces
    assert [space.base.dev_rows for space in spaces] == [1000, 1000]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"samlm": {"tau": [1]}}, "unknown setting 'tau'"),
        ({"tua": 1}, "Did you mean 'tau'"),
        ({"tau": {"low": 2, "high": 1}}, "cannot search tau"),
        ({"tau": [-1]}, "greater than 0"),
    ],
)
def test_a_bad_config(tmp_path, config, message):
    with pytest.raises(UserError, match=message):
        search(tmp_path, config)


def test_the_searcher_starts_with_defaults_and_resumes_from_the_ledger(tmp_path):
    (space,), ledger = search(tmp_path, {}, ["samlm"]).spaces, Ledger(Run(Location.of(tmp_path)))
    searcher = LedgerSearch(space, ledger, trials=3, deadline=float("inf"))
    first, second = searcher.suggest("a"), searcher.suggest("b")
    assert first["values"] == space.defaults != second["values"]
    searcher.on_trial_complete("a", {"joint": 1.0})
    searcher.on_trial_complete("b", {"status": "failed"})
    ledger.update(first["name"], status="finished", dev={"joint": 1.0})
    resumed = LedgerSearch(space, ledger, trials=3, deadline=float("inf"))
    assert resumed.suggest("c") == second
    assert resumed.suggest("d")["values"] not in (first["values"], second["values"])
    assert resumed.suggest("e") == resumed.FINISHED


def test_no_combination_of_choices_is_tried_twice(tmp_path):
    (space,) = search(tmp_path, {"lambda_eps": [1, 3], "layers": [1, 2]}, ["samlm"]).spaces
    searcher = LedgerSearch(space, Ledger(Run(Location.of(tmp_path))), 6, float("inf"))
    found = [tuple(searcher.suggest(trial_id)["values"].values()) for trial_id in "abcd"]
    assert sorted(found) == [(1, 1), (1, 2), (3, 1), (3, 2)]
    assert searcher.suggest("e") == searcher.FINISHED
    for trial_id in "abcd":
        searcher.on_trial_complete(trial_id, {"joint": 1.0})


def test_the_next_method_starts_while_the_last_trials_of_one_still_run(tmp_path):
    ledger, clock = Ledger(Run(Location.of(tmp_path))), Clock.of(100)
    searcher = MethodsInTurn(search(tmp_path, {"trials": 2}), ledger, clock, at_once=2)
    configs = [searcher.suggest(trial_id) for trial_id in "abcd"]
    assert [c["name"] for c in configs] == ["samlm-01", "samlm-02", "racoln-01", "racoln-02"]
    assert [round((clock.end - c["deadline"]) / 60) for c in configs] == [50, 50, 0, 0]
    assert searcher.suggest("e") == searcher.FINISHED
    for trial_id in "dbca":
        searcher.on_trial_complete(trial_id, {"joint": 1.0})


def test_with_no_time_left_each_method_still_gets_its_first_trial(tmp_path):
    ledger = Ledger(Run(Location.of(tmp_path)))
    searcher = MethodsInTurn(search(tmp_path, {}), ledger, Clock(time.time() - 1), at_once=2)
    assert [searcher.suggest(trial_id)["name"] for trial_id in "ab"] == ["samlm-01", "racoln-01"]
    assert searcher.suggest("c") == searcher.FINISHED


def test_asha_holds_a_trial_against_its_own_method_alone(tmp_path):
    ledger = Ledger(Run(Location.of(tmp_path)))
    asha, scores = GentleAsha(ledger), {"samlm-01": 60, "racoln-01": 30, "samlm-02": 50}
    for name, joint in scores.items():
        method = name.partition("-")[0]
        ledger.start(name, method, {})
        trial = SimpleNamespace(trial_id=name, config={"name": name, "method": method})
        asha.on_trial_add(None, trial)
        assert asha.on_trial_result(None, trial, {"checks": 1, "joint": joint}) == asha.CONTINUE
    assert [name for name in scores if (ledger.folder(name) / STOP).exists()] == ["samlm-02"]


@pytest.mark.parametrize(("objective", "order"), [("usable", "abc"), ("joint", "bac")])
def test_finished_trials_lead_by_the_runs_objective(tmp_path, objective, order):
    run = Run(Location.of(tmp_path / "run"))
    trials = {"a": ("finished", 2, 1), "b": ("finished", 1, 2), "c": ("stopped", 3, 3)}
    with run.claimed({"objective": objective}, False, "corpus"):
        ledger = Ledger(run)
        for name, (status, usable, joint) in trials.items():
            ledger.start(name, "samlm", {})
            ledger.update(name, status=status, dev={"usable": usable, "joint": joint})
        assert "".join(trial["name"] for trial in ledger.trials()) == order


def test_a_job_keeps_its_results_out_of_rays_temporary_copy(tmp_path, monkeypatch):
    copy = tmp_path / "runtime_resources" / "working_dir_files"
    copy.mkdir(parents=True)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("HOME", str(tmp_path))
    arguments = completed("sweep", ["--seed", "1"])
    assert (arguments[0], arguments[-1]) == ("demo", f"{tmp_path}/raytst/runs/sweep")
    assert completed("sweep", ["--resume", "a.csv", "--out=b"]) == [
        "--resume",
        "a.csv",
        "--out",
        f"{tmp_path}/raytst/b",
    ]


@pytest.mark.parametrize("switch", ["--resume", "--quality", "--no-quality"])
def test_a_jobs_switch_takes_no_value(switch):
    for arguments in (["a.csv", switch, "--out", "b"], ["a.csv", "--out", "b", switch]):
        assert completed("train", arguments) == arguments


@pytest.mark.slow
def test_a_trial_of_one_worker_is_restarted_only_where_that_may_help(private_ray, tmp_path):
    def attempts(name, *faults):
        """The error that ends a job which meets these faults in turn, and what it has reported."""
        folder, reports = Location.of(tmp_path / name), []

        def run(device, report):
            attempt = len(folder.children())
            (folder / f"attempt-{attempt}").write_bytes(b"")
            report({"phase": "only", "step": attempt, "losses": {}, "dev": {"joint": 7}}, True)
            if fault := faults[min(attempt, len(faults) - 1)]:
                raise fault if isinstance(fault, Exception) else os.kill(os.getpid(), fault)

        try:
            fit_in_task(
                SimpleNamespace(folder=folder, done=False, run=run), {"CPU": 1}, reports.append
            )
        except RaytstError as error:
            return str(error), reports
        return None, reports

    error, reports = attempts("killed", signal.SIGKILL, None)
    assert (error, reports[-1]["joint"], reports[-1]["checks"]) == (None, 7, 1)
    assert "Worker 0 failed" in (tmp_path / "killed" / "failures.log").read_text()
    error, reports = attempts("offline", OSError("no storage"))
    assert (error.startswith("OSError: no storage"), len(reports)) == (True, MAX_FAILURES + 1)
    error, reports = attempts("wrong", KeyError("a bug"))
    assert (error.startswith("KeyError: 'a bug'"), len(reports)) == (True, 1)
    assert "in run" in (tmp_path / "wrong" / "failures.log").read_text()


@pytest.mark.slow
def test_a_sweep_survives_a_diverged_trial_and_trains_the_winner_in_full(
    private_ray, toy_corpus, tmp_path, command, request
):
    config = {
        # Its first trial has the defaults. The second needs a marker of its own, and diverges.
        "samlm": QUICK | {"learning_rate": [1e30], "lambda_con": [5]},
        "racoln": toys.SMALL["racoln"] | {"classifier_epochs": QUICK["classifier_epochs"]},
    }
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(config))
    run = tmp_path / "run<b>"
    options = ["--config", tmp_path / "sweep.yaml", "--trials", 2, "--trial-budget", 0.5]
    result = command("sweep", toy_corpus, "--out", run, *options)
    assert "Best samlm trial: samlm-01" in result
    assert "Best racoln trial" in result

    trials = list(csv.DictReader((run / "trials.csv").read_text().splitlines()))
    assert (trials[-1]["name"], trials[-1]["status"]) == ("samlm-02", "failed")
    assert [trial["error"] for trial in trials[:-1]] == [""] * 3
    assert "loss is nan" in trials[-1]["error"]
    card = json.loads((run / "model" / "model.json").read_text())
    method, settings = resolve(None, None, run / "best.yaml", {}, Corpus(toy_corpus), {})
    assert (method, settings.model_dump()) == (trials[0]["method"], card["settings"])
    short, full = (
        read_lines(f / "metrics.jsonl")[-1] for f in (run / "trials" / trials[0]["name"], run)
    )
    assert full["step"] == pytest.approx(2 * short["step"], abs=2)
    assert raytst.load(run).styles == toys.STYLES
    assert not list((run / "trials").rglob("*.safetensors"))
    # Three markers, and the style classifier and the dev classifier that both methods share.
    assert sum(name.startswith("classifier") for name in os.listdir(run / "stages")) == 5
    assert set(os.listdir(run / "tensorboard")) == {"winner", *(t["name"] for t in trials)}
    wait_for(lambda: ray.available_resources().get("CPU") == 2, 30)

    command("report", run)
    browser = request.getfixturevalue("browser")  # only what follows is skipped without one
    browser.get((run / "report.html").as_uri())
    assert browser.find_element("tag name", "h1").text == "run<b>"
    assert "samlm-02 failed" in browser.find_element("id", "trials").text
