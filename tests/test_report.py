import shutil

import pytest

from raytst.model_folder import read_card, read_files, save_files
from raytst.storage import Location
from tests import toy_pairs
from tests.toy_pairs import PAIRS, QUICK, write_table


@pytest.fixture(scope="module")
def runs(generator, base, tmp_path_factory):
    """A run that has learnt its pairs, a copy of its model, and a run that has hardly begun."""
    folder = tmp_path_factory.mktemp("runs")
    shutil.copytree(generator, folder / "good")
    shutil.copytree(generator / "model", folder / "twin")
    few, settings = write_table(folder / "few.csv", PAIRS[:50]), {"base": base, "max_steps": 30}
    toy_pairs.train(few, folder / "<poor>", QUICK | settings, pairs="rude,polite", to="polite")
    for name in ("good", "<poor>"):
        (folder / name / "run.json").write_text('{"format_version": 1}')
    return folder


@pytest.mark.parametrize(
    ("names", "verdict", "shown"),
    [(["<poor>", "good"], "good wins.", 12), (["good", "twin"], "It is a tie between", 0)],
)
def test_runs_are_compared_on_the_same_sentences(
    runs, command, browser, monkeypatch, names, verdict, shown
):
    monkeypatch.chdir(runs)
    command("report", *names)
    browser.get((runs / names[0] / "report.html").as_uri())
    find = lambda selector: browser.find_elements("css selector", selector)  # noqa: E731
    assert find("section")[0].text.startswith(verdict)
    assert "On 20 dev sentences" in find("#verdict")[0].text
    assert len(find(f'#comparison td[data-label="{names[0]}"]')) == shown

    size = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def test_models_with_no_target_in_common_are_not_compared(runs, models, command):
    errors = command("report", runs / "good", models("samlm"), status=2).errors
    assert "need a target style in common" in errors


def test_a_run_with_few_dev_sentences_is_estimated_on_the_other_runs(
    runs, judged, command, tmp_path
):
    few = shutil.copytree(runs / "<poor>", tmp_path / "few")
    model, card = read_card(Location.of(few))
    estimate = read_files(*read_card(Location.of(judged)), quality=True)
    own = read_files(model, card)
    model.remove()
    save_files(card, own, estimate, model)
    for others, sentences in (([], 5), ([runs / "good"], 20)):
        command("report", few, *others)
        assert f"on {sentences} dev sentences)" in (few / "report.html").read_text()
