"""Both promises, held against what release 1 really stored and answered. See make.py."""

import copy
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest

import raytst
from raytst.methods import METHODS
from raytst.model_folder import load_model
from raytst.storage import Location
from tests.cluster.conftest import private_ray  # noqa: F401
from tests.cluster.helpers import read_lines
from tests.release1 import probes

MODELS = ["samlm-paper", "samlm-ensemble", "racoln-paper", "editor-encoder", "sweep"]


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release1")
    with tarfile.open(Path(__file__).with_name("frozen.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def record(frozen):
    return json.loads((frozen / "record.json").read_text())


def assert_holds(old, new, tolerance=3e-4):
    """All that was there is the same. Keys may have been added."""
    if isinstance(old, dict):
        for key in old:
            assert_holds(old[key], new[key], tolerance)
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_holds(*pair, tolerance)
    else:
        assert new == (pytest.approx(old, abs=tolerance) if isinstance(old, float) else old)


def promised(frozen, record, name):
    """The recorded answers, but a text of several sentences fails where one of them fails alone."""
    answers, rewriter = copy.deepcopy(record["answers"][name]), raytst.load(frozen / name)
    for options, rewrites in zip(probes.OPTIONS, answers["rewrites"], strict=True):
        several = rewrites[2]
        alone = rewriter.transfer(re.split(r"(?<=[!.]) ", several["source"]), **options)
        if any(rewrite.status == "failed" for rewrite in alone):
            several["status"] = "failed"
            for other in several.get("alternatives", ()):
                other["status"] = "failed"
    return answers


@pytest.mark.parametrize("name", [*probes.METHODS, *MODELS])
def test_a_model_answers_as_it_did(frozen, record, name):
    assert_holds(promised(frozen, record, name), probes.answers(frozen / name))


@pytest.mark.parametrize("name", [*probes.METHODS, "sweep", "samlm-interrupted"])
def test_a_run_is_reported_as_it_was(frozen, record, name):
    assert probes.report(frozen / name) == record["reports"][name]


def test_every_flag_setting_argument_key_and_route_is_still_there(frozen, record):
    assert len(record["surface"]) > 400
    assert not {*record["surface"]} - {*probes.surface(frozen / "corpus", frozen / "editor")}


@pytest.mark.parametrize("method", probes.METHODS)
def test_what_release_1_did_not_store_is_filled_in_as_it_always_was(frozen, method):
    """If this fails, a default has moved: put its old value into the settings' `release_1`."""
    model, card = load_model(Location.of(frozen / method))
    added = {key: value for key, value in model.settings if key not in card.settings}
    pinned = json.loads(Path(__file__).with_name("unstored.json").read_text())[method]
    assert added == pinned
    assert METHODS[method].settings_type.stored(dict(model.settings)) == model.settings


@pytest.mark.usefixtures("private_ray")
@pytest.mark.slow
@pytest.mark.parametrize("method", probes.METHODS)
def test_an_interrupted_run_ends_as_the_unbroken_one_did(frozen, record, method, tmp_path):
    run = shutil.copytree(frozen / f"{method}-interrupted", tmp_path / "run")
    before, stages = read_lines(run / "metrics.jsonl"), {*(run / "stages").iterdir()}
    assert not (run / "model").exists()
    raytst.train(frozen / "corpus", run, resume=True, workers=1)

    after, unbroken = (read_lines(folder / "metrics.jsonl") for folder in (run, frozen / method))
    assert after[: len(before)] == before
    assert {*(run / "stages").iterdir()} == stages
    assert_holds(*([r["losses"] for r in records] for records in (unbroken, after)), tolerance=0.02)
    expected = promised(frozen, record, method)
    assert_holds(expected["rewrites"][0], probes.answers(run)["rewrites"][0], 0.02)


@pytest.mark.usefixtures("private_ray")
@pytest.mark.slow
def test_a_sweep_resumes_with_the_flags_that_started_it(frozen, record, tmp_path):
    run = shutil.copytree(frozen / "sweep-interrupted", tmp_path / "run")
    options = {"methods": "samlm", "trials": 2, "settings": record["settings"]["samlm"]}
    trained = raytst.sweep(frozen / "corpus", run, resume=True, workers=1, **options)
    assert (run / "trials.csv").read_text() == (frozen / "sweep" / "trials.csv").read_text()
    assert_holds(record["answers"]["sweep"]["info"]["dev"], trained.dev, tolerance=1)
