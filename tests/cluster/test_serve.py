import asyncio
import contextlib
import itertools
import json
import os
import pickle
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
from ray.serve._private.common import StreamingHTTPRequest
from ray.serve._private.http_util import ASGIReceiveProxy

import raytst
from raytst.cluster.nodes import check_gpus
from raytst.cluster.resources import Capacity
from raytst.cluster.serve import APPLICATION, _fetch_no_attached_body, build, serving
from raytst.methods import METHODS
from raytst.serving.config import ServeConfig
from raytst.serving.guard import BodyLimit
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
def client(live):
    """On a Ray that declares one GPU, and whose proxy starts more slowly than Ray waits for."""
    port, resources = free_port(), '{"CPU": 2, "GPU": 1}'
    with (
        mock.patch.dict(os.environ, RAYTST_API_KEY=KEY, RAY_OVERRIDE_RESOURCES=resources),
        mock.patch("ray.serve._private.api.HTTP_PROXY_TIMEOUT", 0.01),
        mock.patch("ray.serve._private.client.HTTP_PROXY_TIMEOUT", 0.05),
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


def test_an_oversized_body_is_refused_before_it_is_sent(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=20) as connection:
        connection.sendall(
            b"POST /transfer HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(4096)
    assert client.post("/transfer", content=iter([b" " * 2**20] * 5)).status_code == 413
    assert client.post("/transfer", content=b"\xff{").status_code == 422


def test_training_would_share_the_gpu_that_the_endpoint_holds_half_of(client):
    capacity = Capacity.of_cluster()
    assert capacity.share(capacity.workers(None)) == {"CPU": 1, "GPU": 0.5}
    assert check_gpus(capacity).share(1) == {
        "CPU": 1
    }  # it is only declared, so torch cannot use it


@pytest.mark.parametrize(("size", "is_fetched"), [(100, False), (100_000, True)])
def test_a_replica_asks_the_proxy_only_for_a_large_body(size, is_fetched, monkeypatch):
    message, received = {"type": "http.request", "body": b"a" * size}, []
    fetch = mock.AsyncMock(return_value=pickle.dumps([message, {"type": "http.disconnect"}]))
    monkeypatch.setattr(StreamingHTTPRequest, "receive_asgi_messages", property(lambda _: fetch))
    _fetch_no_attached_body()

    async def route(scope, receive, send):
        await asyncio.sleep(0)
        received.append(await receive())

    async def replica(scope, *_):  # as Serve's does
        request = StreamingHTTPRequest(scope, proxy_actor_name="proxy")
        receive = ASGIReceiveProxy(scope, None, request.receive_asgi_messages)
        fetching = asyncio.create_task(receive.fetch_until_disconnect())
        await BodyLimit(route, size)(scope, receive, None)
        fetching.cancel()

    proxy = BodyLimit(replica, size)
    asyncio.run(proxy({"type": "http", "headers": []}, mock.AsyncMock(return_value=message), None))
    assert (received, fetch.called) == ([message], is_fetched)


@pytest.mark.parametrize("text", [f"{BAD} " * 40, "So rude. " * 22], ids=["large", "small"])
def test_a_caller_that_hangs_up_costs_no_more_work(client, text):
    body = json.dumps({"texts": [text] * 300, "to": "positive"}).encode()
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


def test_the_driver_checks_a_model_without_loading_it(client, models, monkeypatch):
    monkeypatch.setattr(METHODS["samlm"], "load", None)
    assert isinstance(build({"model": str(models("samlm"))}), serve.Application)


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
