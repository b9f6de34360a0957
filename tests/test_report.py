import base64
import re
import shutil

import pytest

from raytst.model_folder import copy_method_files, read_card, write_model
from raytst.report.verdict import verdict
from raytst.storage import Location
from tests import toy_pairs
from tests.toy_pairs import PAIRS, QUICK, write_table

PHONE = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}


@pytest.fixture(scope="module")
def runs(generator, base, tmp_path_factory):
    """A run that has learnt its pairs, a copy of its model, and a run that has hardly begun."""
    folder = tmp_path_factory.mktemp("runs")
    shutil.copytree(generator, folder / "good")
    shutil.copytree(generator / "model", folder / "twin")
    few, settings = write_table(folder / "few.csv", PAIRS[:50]), {"base": base, "max_steps": 30}
    toy_pairs.train(few, folder / "<poor>", QUICK | settings, pairs="rude,polite", to="polite")
    return folder


@pytest.fixture
def report(runs, command, browser, monkeypatch):
    """Write the report of some runs, open it, and return a way to find its elements."""

    def open_report(*names):
        monkeypatch.chdir(runs)
        command("report", *names)
        browser.get((runs / names[0] / "report.html").as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    return open_report


def test_the_report_leads_with_a_verdict_whose_figures_are_those_of_its_plot(report):
    find = report("good")
    first = find("section")[0].text
    assert first.startswith("seq2seq is good at changing the style.")
    assert [term.text for term in find("#verdict dt")] == ["dev", "strength"]
    _, accuracy, copied = (cell.text for cell in find("#scale tr:nth-child(2) td"))
    assert float(accuracy) >= 80 > 20 > float(copied)
    assert "Source's wording kept" in find("#scale tr:nth-child(3)")[0].text
    assert find("#scale tr:nth-child(3) td")[2].text == "100.0"

    column = [name.text for name in find("#leaderboard th")].index("accuracy")
    assert find("#leaderboard td")[column].text == accuracy
    svg = base64.b64decode(find("#trade-off img")[0].get_attribute("src").partition(",")[2])
    assert re.findall(r"at the default: ([\d.]+)%", svg.decode()) == [accuracy]


def test_a_poor_run_is_called_poor_and_loses_a_comparison_that_fits_a_phone(report, browser):
    find = report("<poor>", "good")
    assert find("section")[0].text.startswith("seq2seq needs a person to check")
    assert find("#winner")[0].text.startswith("good wins. On 20 dev sentences")
    assert len(find('#comparison td[data-label="<poor>"]')) == 12

    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
    browser.refresh()
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
    assert len(find("img")) >= 2
    for image in find("img"):
        assert image.rect["x"] + image.rect["width"] <= 390
        assert image.rect["width"] > 0.8 * image.get_property("naturalWidth") > 0  # legible
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_model_ties_with_itself(report):
    find = report("good", "twin")
    assert find("#winner")[0].text.startswith("It is a tie between")
    assert not find('#comparison td[data-label="good"]')


def test_a_history_that_was_cut_short_still_gives_a_report(generator, command, tmp_path):
    run = shutil.copytree(generator, tmp_path / "run")
    cut = (run / "metrics.jsonl").read_bytes()[:-10]
    (run / "metrics.jsonl").write_bytes(cut)
    command("report", run, "--output", tmp_path / "report.html")
    assert "Training of seq2seq" in (tmp_path / "report.html").read_text()

    (run / "metrics.jsonl").write_bytes(cut[10:])
    assert "metrics.jsonl, line 1: is damaged" in command("report", run, status=2).errors


SOUND = {"accuracy": 95, "self_bleu": 60, "copies": 0, "empty": 0, "repetitive": 0, "distinct": 99}


@pytest.mark.parametrize(
    ("dev", "copy", "headline"),
    [
        (SOUND, {"accuracy": 3}, "is good at changing"),
        (SOUND | {"usable": 85}, {"usable": 0}, "is good."),
        (SOUND | {"usable": 60}, {}, "needs a person"),
        (SOUND | {"usable": 30}, {}, "is not good enough"),
        (SOUND | {"self_bleu": 5}, {}, "needs a person"),
        (SOUND | {"distinct": 5}, {}, "needs a person"),
        (SOUND | {"ref_bleu": 35}, {"ref_bleu": 36}, "needs a person"),
        (SOUND, {"accuracy": 96}, "is not good enough"),
    ],
)
def test_the_verdict(dev, copy, headline):
    assert verdict(dev, copy).headline.startswith(headline)


def test_models_with_no_target_in_common_are_not_compared(runs, models, command):
    errors = command("report", runs / "good", models("samlm"), status=2).errors
    assert "need a target style in common" in errors


def test_a_run_with_few_dev_sentences_is_estimated_on_the_other_runs(
    runs, judged, command, tmp_path
):
    few = shutil.copytree(runs / "<poor>", tmp_path / "few")
    card = read_card(Location.of(few))[1]
    shutil.move(few / "model", tmp_path / "old")

    def write(draft):
        copy_method_files(Location.of(tmp_path / "old"), card, draft)
        shutil.copytree(judged / "judge", draft / "judge")

    write_model(card, write, Location.of(few / "model"))
    for others, sentences in (([], 5), ([runs / "good"], 20)):
        command("report", few, *others)
        assert f"on {sentences} dev sentences)" in (few / "report.html").read_text()
