import importlib
import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import raytst
from raytst.cluster.nodes import check_visible
from raytst.files import inputs
from raytst.model_folder import load_model
from raytst.networks.attribution import ATTRIBUTIONS
from raytst.runs.folder import Run
from raytst.stages.helpers import examples_of
from raytst.stages.stream import Stream
from raytst.storage import Location
from raytst.text.tokens import words
from tests import toy_pairs, toys
from tests.cluster.helpers import QUICK, alive, flags, read_lines, wait_for

pytestmark = pytest.mark.usefixtures("private_ray")


@pytest.fixture(scope="module")
def run(private_ray, toy_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "toy"
    raytst.train(toy_corpus, folder, workers=2, seed=3, settings=QUICK)
    return folder


def with_stages_of(run, folder):
    """A new run with another's stages, which saves the time to prepare them."""
    with Run(Location.of(folder)).claimed({}, resume=False, corpus="toy"):
        shutil.copytree(run / "stages", folder / "stages", dirs_exist_ok=True)
    return folder


def test_the_model_is_good_and_stands_alone(run, tmp_path):
    rewriter = raytst.load(shutil.copytree(run / "model", tmp_path / "elsewhere"))
    assert rewriter.transfer("The waiter was rude.", "positive")[0].status == "rewritten"
    card = json.loads((run / "model" / "model.json").read_text())
    assert (card["format_version"], card["seed"], card["settings"]["width"]) == (2, 3, 48)
    checks = [
        record["dev"]["joint"] for record in read_lines(run / "metrics.jsonl") if "dev" in record
    ]
    assert card["dev"]["joint"] == max(checks) > 20
    assert sorted(os.listdir(run)) == [
        "metrics.jsonl",
        "model",
        "run.json",
        "stages",
        "tensorboard",
    ]


def test_the_actors_mask_every_row_as_the_model_would(run):
    model, _ = load_model(Location.of(run))
    stored = examples_of(
        Run(Location.of(run)).store, model.stages(model.settings)["masks"], "train"
    )
    in_order = sorted(toys.TRAIN, key=lambda row: row.style)
    assert [model.vocabulary.decode(row) for row in stored.rows()] == [
        words(r.text) for r in in_order
    ]
    batch = stored.batch(np.arange(200))
    assert batch.style_mask.equal(
        model.style_mask(model.settings, model.attributions(batch), batch.text)
    )


@pytest.mark.slow
def test_a_killed_worker_recovers_and_the_seed_gives_the_same_model(run, toy_corpus, tmp_path):
    def kill_a_worker():
        wait_for((tmp_path / "checkpoint.safetensors").exists)
        family = psutil.Process().children(recursive=True)
        next(process for process in alive(family) if "ray::RayTrain" in process.name()).kill()
        return (tmp_path / "model").exists()

    with ThreadPoolExecutor() as pool:
        too_late = pool.submit(kill_a_worker)
        raytst.train(toy_corpus, tmp_path, workers=2, seed=3, settings=QUICK)
    assert not too_late.result()
    assert raytst.load(tmp_path).info == raytst.load(run).info  # the id hashes the weights


@pytest.mark.slow
def test_workers_stream_a_corpus_that_is_too_large_to_hold(tmp_path, command):
    file, texts = tmp_path / "large.csv", itertools.cycle(toys.TRAIN)
    rows = sorted(itertools.islice(texts, 700_000), key=lambda row: row.style)
    toy_pairs.write_table(file, [row[:2] for row in rows], ("text", "label"))
    settings = flags(QUICK | {"classifier_epochs": 0.06, "epochs": 0.04, "micro_batch": 20})
    result = command("train", file, "--out", tmp_path / "run", "--workers", 2, *settings)
    assert "The reconstruct phase sees 4% of the" in result.errors
    assert not Stream(Location.of(next(tmp_path.glob("run/stages/marks-*/*/")))).fits
    assert raytst.load(tmp_path / "run").info["dev"]["accuracy"] > 80


def test_a_run_is_never_overwritten_or_changed(run, toy_corpus, command):
    train = ["train", toy_corpus, *flags(QUICK), "--out"]
    before = (run / "model" / "model.json").stat().st_mtime_ns
    assert "Continue it with --resume" in command(*train, run, status=2).errors
    assert "seed=3, not 0" in command(*train, run, "--resume", "--seed", 0, status=2).errors
    assert "is not a run" in command(*train, toy_corpus, "--resume", status=2).errors
    assert "on dev: joint" in command("train", toy_corpus, "--out", run, "--resume")
    assert (run / "model" / "model.json").stat().st_mtime_ns == before
    with pytest.raises(raytst.UserError, match="another corpus"):
        raytst.train("demo", run, seed=3, settings=QUICK, resume=True)


def test_an_impossible_request_fails_with_the_numbers(toy_corpus, tmp_path, command):
    train = ["train", toy_corpus, "--method", "samlm", "--out", tmp_path / "run"]
    result = command(*train, "--workers", 3, status=2)
    assert "3 workers need 3 CPUs, and this cluster can have at most 2 CPUs" in result.errors
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["train", "sweep"])
def test_the_demo_corpus_asks_for_no_judge(name, toy_corpus, tmp_path, command):
    """A judge would be downloaded. Here it is out of reach, so asking for it gives a warning."""
    for corpus, asks in ((toy_corpus, True), ("demo", False)):
        options = ["--method", "samlm", "--out", tmp_path / "run", "--workers", 3]
        errors = command(name, corpus, *options, status=2).errors
        assert "3 workers need 3 CPUs" in errors
        assert ("The model will have no judge" in errors) == asks


def test_a_wait_for_nodes_that_never_come_ends(toy_corpus, tmp_path, command, monkeypatch):
    monkeypatch.setenv("RAYTST_NODE_WAIT", "0.02")
    train = ["train", toy_corpus, "--method", "samlm", "--out", tmp_path / "run"]
    result = command(*train, "--max-gpus", 2, status=1)
    assert "room for only 0 of 2 workers within 0.02 minutes" in result.errors
    assert not (tmp_path / "run").exists()


def test_a_folder_that_a_node_cannot_see_is_refused(tmp_path):
    handle = os.open(tmp_path, os.O_RDONLY)  # a path that only this process can follow
    (tmp_path / "model").touch()
    with pytest.raises(raytst.UserError, match="cannot see it"):
        check_visible(Location(f"/proc/self/fd/{handle}/model"))
    os.close(handle)


def test_a_workers_traceback_reaches_the_driver(run, toy_corpus, tmp_path, command):
    out = with_stages_of(run, tmp_path)
    (shard,) = out.glob("stages/marks-*/*/*.parquet")
    shard.write_bytes(b"not Parquet")
    train = ["train", toy_corpus, "--out", out, "--resume", "--workers", 1]
    result = command(*train, *flags(QUICK | {"seed": 3}), status=1)
    assert "in count_rows" in result.errors
    assert result.errors.splitlines()[-1].startswith("error: ArrowInvalid")


def test_curves_go_to_tensorboard_and_with_the_model_to_mlflow(
    run, toy_corpus, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    out, settings = with_stages_of(run, tmp_path / "run"), QUICK | {"seed": 3, "epochs": 2}
    raytst.train(toy_corpus, out, settings=settings, workers=1, resume=True, track="mlflow")
    records = read_lines(out / "metrics.jsonl")
    joint = [(record["step"], record["dev"]["joint"]) for record in records if "dev" in record]

    client = importlib.import_module("mlflow").MlflowClient()
    (logged,) = client.search_runs([client.get_experiment_by_name("raytst").experiment_id])
    assert (logged.info.status, logged.data.params["width"]) == ("FINISHED", "48")
    assert [
        (m.step, m.value) for m in client.get_metric_history(logged.info.run_id, "joint")
    ] == joint
    model = client.download_artifacts(logged.info.run_id, "model")
    assert raytst.load(model).info == raytst.load(out).info
    assert logged.info.run_name == "run/samlm"
    (events,) = (out / "tensorboard" / "samlm").iterdir()
    assert events.read_bytes().count(b"loss/reconstruction") >= len(records)


def test_divergence_is_a_message_and_a_new_lambda_reuses_the_attributions(
    run, toy_corpus, tmp_path, command
):
    settings = QUICK | {"seed": 3, "learning_rate": 1e30, "lambda_eps": 0.3}
    out = with_stages_of(run, tmp_path)
    result = command("train", toy_corpus, "--out", out, "--resume", *flags(settings), status=1)
    assert "loss is nan" in result.errors
    assert "Attributing" not in result.errors
    assert not (out / "model").exists()
    (new,) = set(os.listdir(out / "stages")) - set(os.listdir(run / "stages"))
    assert new.startswith("marks-")


@pytest.mark.slow
def test_the_editor_trains_from_an_encoders_folder_and_rewrites_on_actors(
    run, toy_corpus, encoder, tmp_path, command
):
    out = with_stages_of(run, tmp_path / "run")
    train = ["train", toy_corpus, "--method", "editor", "--out", out, "--resume", "--workers", 2]
    settings = toys.SMALL["editor"] | {"encoder_rate": 5e-3, "encoder_epochs": 2, "dev_rows": 20}
    settings |= {"seed": 3, "classifier_epochs": QUICK["classifier_epochs"], "breadth": 1}
    command(*train, *flags(settings | {"encoder": encoder}))
    assert raytst.load(out).info["dev"]["accuracy"] >= 80
    transfer = [
        "transfer",
        out,
        "--to",
        "positive",
        "--json",
        "--n-best",
        2,
        "The waiter was rude.",
    ]
    (here,) = command(*transfer).json
    assert len(here["alternatives"]) == 1
    assert command(*transfer, "--workers", 1).json == [here]


def test_a_wrong_encoder_is_refused_before_a_run_is_made(toy_corpus, tmp_path, command):
    arguments = ["--method", "editor", "--set", f"encoder={toy_corpus}", "--out", tmp_path / "run"]
    assert "cannot be loaded" in command("train", toy_corpus, *arguments, status=2).errors
    assert not (tmp_path / "run").exists()


def test_actors_rewrite_a_file_in_order(run, tmp_path, command, monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_ROWS", 600)
    lines = [f"{n} {row.text}" if n % 7 else "" for n, row in enumerate(toys.TRAIN * 3)]
    (tmp_path / "in.txt").write_text("\n".join(lines) + "\n")
    transfer = ["transfer", run, "--to", "positive", "--input", tmp_path / "in.txt"]
    command(*transfer, "--workers", 2, "--output", tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == command(*transfer)
    assert sorted(os.listdir(tmp_path)) == ["in.txt", "out.txt"]


@pytest.mark.slow
def test_the_masking_study_and_the_report(run, toy_corpus, command, request):
    rows = command("masking", toy_corpus, "--out", run, "--json", *flags(QUICK | {"seed": 3})).json
    assert (rows[-1]["attribution"], rows[-1]["self_bleu"]) == ("none", 100)
    for name in ATTRIBUTIONS:
        kept = [row["self_bleu"] for row in rows if row["attribution"] == name]
        assert kept == sorted(kept)
        assert kept[0] < kept[-1]
    assert min(row["accuracy"] for row in rows) < 70 < rows[-1]["accuracy"]

    command("report", run)
    browser = request.getfixturevalue("browser")  # only what follows is skipped without one
    browser.get((run / "report.html").as_uri())
    for part in ("#leaderboard", "#trade-off img", ".samples ins", ".training img", "#masking img"):
        assert browser.find_element("css selector", part).is_displayed()
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth)")
