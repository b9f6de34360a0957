"""The endpoint's page in a real browser. The service runs here without Ray."""

import contextlib
import csv
import socket
import threading

import httpx
import pytest
import uvicorn

import raytst
from raytst.api import open_corpus
from raytst.serving.app import Service, key_digest
from raytst.serving.config import ServeConfig
from raytst.serving.live import LiveModel
from raytst.storage import Location
from tests import toys
from tests.cluster.helpers import wait_for

webdriver = pytest.importorskip("selenium.webdriver")

KEY, BAD = "open sésame", "The waiter was rude."


class Page:
    """Its elements are its items, by id."""

    def __init__(self, browser, url, stop):
        self.browser, self.url, self.stop = browser, url, stop

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def fill(self, **fields):
        for name, value in fields.items():  # the driver cannot type an emoji
            self.browser.execute_script("arguments[0].value = arguments[1]", self[name], value)

    def rewrite(self, **fields):
        self.fill(**fields)
        self["go"].click()
        wait_for(lambda: not self["working"].is_displayed(), 60)

    def ask(self, **body):
        answer = httpx.post(f"{self.url}/transfer", json=body, trust_env=False, timeout=60)
        return answer.json()["results"][0]


@pytest.fixture
def open_page(browser, tmp_path):
    stack = contextlib.ExitStack()

    def serve(model, key=None):
        live = LiveModel(Location.of(model), Location.of(tmp_path / "backups"))
        app = Service(ServeConfig(model=""), live, key_digest(key), None).build()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()

        def stop():
            server.should_exit = True
            thread.join()

        stack.callback(stop)
        page = Page(browser, f"http://127.0.0.1:{listener.getsockname()[1]}", stop)
        browser.get(page.url)
        stack.callback(browser.execute_script, "localStorage.clear()")
        wait_for(lambda: page["model"].text or page["error"].text, 20)
        return page

    with stack:
        yield serve
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_text_stays_text_and_nothing_comes_from_outside(open_page, models):
    page, text = open_page(models("samlm")), f"😡 <img src=x onerror=alert(1)> {BAD}"
    page.rewrite(text=text)
    assert page["attribution"].text == text
    assert "rude" in [old.text for old in page.all("#edits del")]
    assert page.all("#edits ins")[0].text in page["rewrite"].text
    assert not page.all("img")
    fetched = page.browser.execute_script(
        "return performance.getEntriesByType('resource').map(r => r.name)"
    )
    assert fetched
    assert all(url.startswith(page.url) for url in fetched)


@pytest.mark.parametrize("width", [390, 700, 1000])
def test_a_slow_click_straight_from_the_key_is_sent(open_page, judged, browser, width):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page = open_page(judged, KEY)
    assert "needs an API key" in page["error"].text
    page["text"].send_keys(BAD)
    page["key"].send_keys(KEY)
    place = page["go"].rect
    webdriver.ActionChains(browser).click_and_hold(page["go"]).perform()
    wait_for(lambda: page["model"].text, 20)  # leaving the key's field has loaded the model's facts
    assert page["go"].rect == place
    webdriver.ActionChains(browser).release().perform()
    wait_for(page["result"].is_displayed, 60)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_each_error_has_its_cure_and_leaves_no_stale_result(open_page, models):
    page = open_page(models("samlm"), KEY)
    page.rewrite(text=BAD, keep="wait, Waiter", key=KEY)
    assert page["rewrite"].text not in ("", BAD)
    assert page["unmatched"].text == "Not in the text, so not kept: wait"

    page["to"].send_keys("negative")
    for fields, cure in [
        ({"key": "wrong"}, "key is wrong. Check it"),
        ({"key": f"“{KEY}”"}, "curly quotes"),
        ({"key": KEY, "text": "a " * 10_001}, "over the limit of 20,000. Split it"),
        ({"text": "  "}, "Type a text to rewrite."),
    ]:
        page.rewrite(**fields)
        assert cure in page["error"].text
        assert not page["result"].is_displayed()

    page.rewrite(text=BAD, keep="")
    assert page["to"].get_attribute("value") == "negative"
    assert (page["rewrite"].text, page["unmatched"].is_displayed()) == (BAD, False)
    page.stop()
    page.rewrite()
    assert "did not answer. Check your connection" in page["error"].text
    assert page["text"].get_attribute("value") == BAD


def test_the_page_says_which_sentence_failed_and_why(open_page, models):
    page = open_page(models("samlm"))
    page.rewrite(text=f"The soup was awful. {BAD}", keep=BAD)
    assert page["title"].text == "FAILED ATTEMPT"
    (failure,) = page.all("#failures li")
    assert failure.text == f"{BAD}\nStyle: this sentence did not reach the style."


def test_strength_is_sent_and_a_generator_is_shown_without_masks(open_page, generator, monkeypatch):
    real, strengths = Service._answer, set()

    def answer(self, body):
        strengths.add(getattr(body, "strength", None))
        return real(self, body)

    monkeypatch.setattr(Service, "_answer", answer)
    page = open_page(generator)
    page["strength"].send_keys(webdriver.Keys.END)
    page.rewrite(text="The soup was awful.")
    assert (page["strength-value"].text, strengths - {None}) == ("1", {1})
    assert page["rewrite"].text == page.ask(text="The soup was awful.", strength=1)["text"]
    assert not page["attribution"].is_displayed()


def test_attempts_under_the_threshold_are_not_offered_as_rewrites(open_page, judged):
    page = open_page(judged)
    best = page.ask(text=BAD, to="positive", quality=True, n_best=4)
    page.rewrite(text=BAD)
    assert page["rewrite"].text == best["text"]
    shown = [float(meter.get_attribute("value")) for meter in page.all("#quality meter")]
    assert shown == pytest.approx([*best["quality"].values()], abs=0.01)
    assert len(page.all("#passed li, #not-passed li")) == len(best["alternatives"]) > 0

    # A withheld answer lists its attempts in the judge's order. The threshold parts the first two.
    ranked = page.ask(text=BAD, to="positive", min_quality=1, n_best=4)["alternatives"]
    usable = [each["quality"]["usable"] for each in ranked]
    assert usable[0] > max(usable[1:])
    page["threshold"].send_keys("under 90")
    option = page.all("#threshold option")[-1]
    set_value = "arguments[0].value = arguments[1]"
    page.browser.execute_script(set_value, option, (usable[0] + max(usable[1:])) / 2)
    page.rewrite()
    assert page["title"].text != "WITHHELD ATTEMPT"
    assert (len(page.all("#passed li")), len(page.all("#not-passed li"))) == (0, len(usable) - 1)
    page.all("#not-passed button")[0].click()
    assert page["title"].text == "WITHHELD ATTEMPT"

    page.browser.execute_script(set_value, option, 1)
    page.rewrite()
    assert (page["title"].text, page["rewrite"].text) == ("WITHHELD ATTEMPT", ranked[0]["text"])
    assert "gets the source back" in page["status"].text
    assert not page.all("#passed li")


def test_a_person_reviews_rewrites_and_downloads_a_sheet_for_calibrate_and_train(
    open_page, judged, browser, tmp_path
):
    page, keys = open_page(judged), webdriver.Keys
    page.rewrite(text=BAD)
    page["copy"].click()
    page["text"].clear()
    page["text"].send_keys(keys.CONTROL, "v")
    assert page["text"].get_attribute("value") == page["rewrite"].text != BAD

    sources = list(dict.fromkeys(r.text for r in toys.DEV if r.style == "negative"))[:14]
    rewrites = []
    for number, source in enumerate(sources):
        page.rewrite(text=source)
        rewrites.append(page["rewrite"].text)
        page["reject"].click()
        if number % 2:
            page["approve"].click()  # a second answer replaces the first
    formula, correction = f"=1+1 {BAD}", '@Zoë, the "waiter"\nwas kind.'
    page.rewrite(text=formula)
    page["correct"].click()
    page.fill(correction=correction)
    page["save"].click()
    browser.refresh()
    assert page["count"].text == "7 approved, 7 rejected, 1 corrected"

    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    page["download"].click()
    wait_for((sheet := tmp_path / "review.csv").exists, 20)
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        *_, last = csv.DictReader(file)
    assert list(last) == ["source", "rewrite", "to", "status", "approved", "correction"]
    assert (last["source"], last["correction"]) == (f"'{formula}", f"'{correction}")
    assert last["rewrite"].startswith("'=")

    assert raytst.calibrate(judged, sheet, out=tmp_path / "fitted")["ratings"] == 15
    pairs = {(r.text, r.rewrite) for r in open_corpus(sheet).rows() if r.to == "positive"}
    assert pairs == {*zip(sources[1::2], rewrites[1::2], strict=True), (formula, correction)}
