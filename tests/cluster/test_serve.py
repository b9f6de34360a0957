import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import httpx
import pytest
import ray
from prometheus_client.parser import text_string_to_metric_families
from ray import serve

import raytst
from raytst.cluster.serve import APPLICATION, build, serving
from raytst.serving.config import ServeConfig
from tests.cluster.helpers import free_port, wait_for

KEY, BAD = "open sesame", "The waiter was rude."
LIMITS = {"max_texts": 300, "max_queued_texts": 600, "watch_seconds": 0.2, "max_replicas": 2}


def point(link, folder):
    link.with_name("next").symlink_to(folder)
    link.with_name("next").replace(link)


@pytest.fixture(scope="module")
def live(models, tmp_path_factory):
    link = tmp_path_factory.mktemp("served") / "live"
    point(link, models("samlm"))
    return link


@pytest.fixture(scope="module")
def client(private_ray, live):
    port = free_port()
    with (
        mock.patch.dict(os.environ, RAYTST_API_KEY=KEY),
        serving(ServeConfig(model=str(live), **LIMITS), "127.0.0.1", port, None),
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {KEY}"},
            timeout=90,
            trust_env=False,
        ) as session,
    ):
        yield session


def post(client, **body):
    return client.post("/transfer", json={"to": "positive"} | body)


def replicas():
    details = serve.context._get_global_client().get_serve_details()
    found = details["applications"][APPLICATION]["deployments"]["Endpoint"]["replicas"]
    return [replica for replica in found if replica["state"] == "RUNNING"]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(s.value for s in samples if labels.items() <= s.labels.items())


@contextlib.contextmanager
def load(client, callers, pause=0.02, **body):
    """Yields the growing list of answers. Each caller stops after 3,000 requests at most."""
    answers, stop = [], threading.Event()

    def call():
        for _ in itertools.takewhile(lambda _: not stop.wait(pause), range(3000)):
            answers.append(post(client, **body))

    with ThreadPoolExecutor(callers) as pool:
        futures = [pool.submit(call) for _ in range(callers)]
        try:
            yield answers
        finally:
            stop.set()
    for future in futures:
        future.result()


def test_different_requests_share_batches_and_match_the_library(client, models):
    rewriter = raytst.load(models("samlm"))
    bodies = [
        {"text": BAD, "to": "positive"},
        {"text": "The soup was tasty.", "to": "negative", "strength": 1, "n_best": 2},
        {"text": BAD, "to": "positive", "keep": ["rude"], "context": "At lunch."},
        {"text": BAD, "to": "sideways"},
    ] * 8
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda body: post(client, **body), bodies))
    for body, answer in zip(bodies, answers, strict=True):
        if body["to"] == "sideways":
            assert answer.status_code == 422
            assert "'negative', 'positive'" in answer.json()["error"]
            continue
        options = {key: value for key, value in body.items() if key != "text"}
        expected = rewriter.transfer(body["text"], **options)[0].to_dict()
        for each in (expected, *expected.get("alternatives", ())):
            each["score"] = pytest.approx(each["score"], abs=2e-4)
        assert answer.json() == {"results": [expected], "model": rewriter.info["id"]}
    assert metric(client, "raytst_batch_size_count") < metric(client, "raytst_batch_size_sum") == 24
    assert metric(client, "raytst_requests_total", route="/transfer", code="422") == 8
    assert metric(client, "raytst_request_latency_seconds_count", route="/transfer") == 32
    assert metric(client, "raytst_rewrites_total", status="rewritten") >= 16


def test_routes_and_the_key(client):
    assert client.get("/model").json().keys() >= {"id", "method", "styles", "dev"}
    assert "/transfer" in client.get("/openapi.json").json()["paths"]
    wrong = {"Authorization": "Bearer guess"}
    codes = {
        route: client.get(route, headers=wrong).status_code
        for route in ("/health", "/docs", "/", "/model", "/metrics")
    }
    assert codes == {"/health": 200, "/docs": 200, "/": 200, "/model": 401, "/metrics": 401}
    assert "API key" in client.post("/transfer", headers=wrong, json={}).json()["error"]
    assert client.get("/model", headers=wrong | {"X-API-Key": KEY}).status_code == 200
    assert post(client, texts=[]).json()["results"] == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 422, "either text or texts"),
        ({"text": 7}, 422, "text: Input should be a valid string"),
        ({"text": "a", "strength": 2}, 422, "strength"),
        ({"text": "a", "strenght": 1}, 422, "strenght"),
        ({"texts": ["a"], "context": []}, 422, "one for each"),
        ({"texts": ["a"] * 301}, 413, "301, over the limit of 300"),
        ({"text": "a" * 20_001}, 413, "over the limit of 20,000"),
    ],
)
def test_refusals(client, body, status, message):
    answer = post(client, **body)
    assert (answer.status_code, message in answer.json()["error"]) == (status, True)


def test_an_oversized_body_is_refused_before_it_is_sent(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as connection:
        connection.sendall(
            b"POST /transfer HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(4096)
    assert client.post("/transfer", content=iter([b" " * 2**20] * 5)).status_code == 413
    assert client.post("/transfer", content=b"\xff{").status_code == 422


def test_the_page(client, browser):
    def element(name):
        return browser.find_element("id", name)

    browser.get(str(client.base_url))
    wait_for(element("key").is_displayed, 20)
    element("key").send_keys(KEY + "\t")
    wait_for(lambda: element("model").text, 20)
    text = f"😡 <img src=x onerror=alert(1)> {BAD}"
    browser.execute_script("arguments[0].value = arguments[1]", element("text"), text)
    element("go").click()
    wait_for(element("result").is_displayed, 20)
    assert element("attribution").text == text
    assert "rude" in [old.text for old in browser.find_elements("css selector", "#edits del")]
    assert browser.find_element("css selector", "#edits ins").text in element("rewrite").text
    assert not browser.find_elements("tag name", "img")
    fetched = browser.execute_script(
        "return performance.getEntriesByType('resource').map(r => r.name)"
    )
    assert all(url.startswith(str(client.base_url)) for url in fetched)


def test_the_page_keeps_its_choices_and_shows_no_stale_result(client, browser):
    def element(name):
        return browser.find_element("id", name)

    def rewrite(**fields):
        for name, value in fields.items():
            element(name).clear()
            element(name).send_keys(value)
        element("go").click()
        wait_for(lambda: not element("working").is_displayed(), 20)

    browser.get(str(client.base_url))
    wait_for(lambda: "needs an API key" in element("error").text, 20)
    rewrite(text=BAD, keep="wait, Waiter", key=KEY)  # the first click, straight from the key
    assert element("rewrite").text not in ("", BAD)
    assert element("unmatched").text == "Not in the text, so not kept: wait"

    element("to").send_keys("negative")
    rewrite(key="wrong")
    assert ("key is wrong" in element("error").text, element("result").is_displayed()) == (1, 0)
    rewrite(keep="", key=KEY)
    assert element("to").get_attribute("value") == "negative"
    assert (element("rewrite").text, element("unmatched").is_displayed()) == (BAD, False)

    rewrite(text="  ")
    assert (element("error").text, element("result").is_displayed()) == (
        "Type a text to rewrite.",
        0,
    )


def test_the_page_shows_quality_and_what_is_withheld(client, browser, live, models, judged):
    def element(name):
        return browser.find_element("id", name)

    def rewrite():
        element("go").click()
        wait_for(element("result").is_displayed, 20)

    def serve_from(folder):
        point(live, folder)
        wanted = raytst.load(folder).info["id"]
        wait_for(lambda: client.get("/model").json()["id"] == wanted, 60)

    assert "raytst calibrate" in post(client, text=BAD, quality=True).json()["error"]
    serve_from(judged)
    try:
        (result,) = post(client, text=BAD, quality=True, n_best=4).json()["results"]
        browser.get(str(client.base_url))
        wait_for(element("key").is_displayed, 20)
        element("key").send_keys(KEY)
        element("text").send_keys(BAD)
        rewrite()
        assert (element("title").text, element("rewrite").text) == ("REWRITE", result["text"])
        meters = browser.find_elements("css selector", "#quality meter")
        shown = [float(meter.get_attribute("value")) for meter in meters]
        assert shown == pytest.approx([*result["quality"].values()], abs=0.01)
        assert element("alternatives").text.count("usable") == len(result["alternatives"]) > 0

        assert result["quality"]["usable"] < 0.9
        element("bar").send_keys("under 90")
        rewrite()
        assert (element("title").text, element("rewrite").text) == (
            "WITHHELD ATTEMPT",
            result["text"],
        )
        assert "gets the source back" in element("status").text
    finally:
        serve_from(models("samlm"))


def test_a_caller_that_hangs_up_costs_no_more_work(client):
    body = json.dumps({"texts": [f"{BAD} " * 40] * 300, "to": "positive"}).encode()
    head = f"POST /transfer HTTP/1.1\r\nHost: a\r\nX-API-Key: {KEY}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"

    def begun():
        return metric(client, "raytst_batch_size_sum")

    before = begun()
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(head.encode() + body)
        wait_for(lambda: begun() > before, 60)
    wait_for(lambda: begun() == (time.sleep(1) or begun()), 120)
    assert begun() - before < 300


def test_rolling_out_and_back_fails_no_request(client, live, models, tmp_path):
    old, new = (raytst.load(models(method)).info["id"] for method in ("samlm", "racoln"))
    broken = shutil.copytree(models("samlm"), tmp_path / "broken")
    (broken / "weights.safetensors").write_bytes(b"")
    with load(client, 2, text=BAD) as answers:
        point(live, models("racoln"))
        wait_for(lambda: answers and answers[-1].json()["model"] == new, 30)
        point(live, broken)
        wait_for(lambda: "checksum" in (client.get("/model").json()["problem"] or ""), 30)
        assert post(client, text=BAD).json()["model"] == new
        with pytest.raises(raytst.UserError, match="checksum"):
            build({"model": str(broken)})
        point(live, models("samlm"))
        wait_for(lambda: answers[-1].json()["model"] == old, 30)
    assert {answer.status_code for answer in answers} == {200}


def test_overload_is_shed_replicas_scale_and_a_killed_one_is_replaced(client):
    with load(client, 40, pause=0.3, texts=[f"{BAD} " * 3] * 300) as answers:
        wait_for(lambda: any(answer.status_code == 429 for answer in answers), 60)
        assert client.get("/health").status_code == 200
    assert all(answer.status_code == 200 or answer.json()["error"] for answer in answers)
    assert {answer.status_code for answer in answers} <= {200, 429, 503}

    with load(client, 32, pause=0, texts=[BAD] * 16) as answers:
        wait_for(lambda: len(replicas()) == 2, 150)
        victim, seen = replicas()[0]["pid"], len(answers)
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda: len(answers) > seen + 200 and victim not in [r["pid"] for r in replicas()])
    assert {answer.status_code for answer in answers} <= {200, 429, 503}
    assert sum(answer.status_code == 503 for answer in answers) <= 32  # those that it held
    assert post(client, text=BAD).status_code == 200


def test_users_text_is_not_logged(client):
    for body in ({"text": "zebra crossing"}, {"text": ["zebra crossing"]}):
        post(client, **body)
    time.sleep(1)
    logs = Path(ray._private.worker._global_node.get_logs_dir_path())
    files = [file for file in logs.rglob("*") if file.is_file()]
    assert any("serve" in str(file) for file in files)
    assert not any(b"zebra" in file.read_bytes() for file in files)


def test_a_port_in_use_and_an_open_host(models, command, monkeypatch):
    monkeypatch.delenv("RAYTST_API_KEY", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = command("serve", models("samlm"), "--host", "0.0.0.0", "--port", port, status=2)
    assert f"port {port}: Address already in use" in result.errors
    assert "Set RAYTST_API_KEY" in result.errors
