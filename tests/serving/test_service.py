"""What is hard to bring about through a real endpoint."""

import asyncio
import shutil
import threading

import httpx
import pytest

from raytst.errors import UserError
from raytst.methods.word.samlm.method import Samlm
from raytst.rewriter.engine import Engine
from raytst.serving.app import Service
from raytst.serving.config import ServeConfig
from raytst.serving.live import LiveModel
from raytst.storage import Location


@pytest.fixture
def connect(models, tmp_path):
    model = LiveModel(Location.of(models("samlm")), Location.of(tmp_path))

    def client(**limits):
        app = Service(ServeConfig(model="", **limits), model, None, None).build()
        return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    return client


def post(client, text):
    return client.post("/transfer", json={"text": text, "to": "positive"})


def test_a_request_that_breaks_the_model_fails_alone(connect, monkeypatch):
    real, sizes = Engine.rewrite, []

    def rewrite(self, requests):
        sizes.append(len(requests))
        if any(request.text == "poison" for request in requests):
            raise RuntimeError
        return real(self, requests)

    async def scenario(client):
        return await asyncio.gather(*(post(client, text) for text in ("a", "b", "poison", "c")))

    monkeypatch.setattr(Engine, "rewrite", rewrite)
    assert [answer.status_code for answer in asyncio.run(scenario(connect()))] == [
        200,
        200,
        500,
        200,
    ]
    assert max(sizes) > 1


def test_a_stuck_model_blocks_no_other_route_and_its_request_times_out(connect, monkeypatch):
    entered, release = threading.Event(), threading.Event()

    async def scenario(client):
        slow = asyncio.create_task(post(client, "a"))
        await asyncio.to_thread(entered.wait, 30)
        return await client.get("/health"), await slow

    monkeypatch.setattr(Engine, "rewrite", lambda *_: (entered.set(), release.wait(30)))
    health, slow = asyncio.run(scenario(connect(max_seconds=0.3)))
    release.set()
    assert (health.status_code, slow.status_code) == (200, 503)
    assert "over the limit of 0.3 s" in slow.json()["error"]


def test_a_replica_that_starts_on_a_broken_folder_takes_the_last_good_model(models, tmp_path):
    folder = Location.of(shutil.copytree(models("samlm"), tmp_path / "model"))
    first = LiveModel(folder, Location.of(tmp_path / "spares"))
    (folder / "model.json").remove()
    assert LiveModel(folder, Location.of(tmp_path / "spares")).rewriter.info == first.rewriter.info
    with pytest.raises(UserError, match=r"has no model\.json"):
        LiveModel(folder, Location.of(tmp_path / "none"))


def test_the_model_gives_up_a_request_that_has_run_out_of_time(connect, monkeypatch):
    real, refused, batches = Samlm.probabilities, threading.Event(), []

    def probabilities(self, batch):
        batches.append(len(batch))
        refused.wait(60)
        return real(self, batch)

    async def scenario(client):
        late = await post(client, "The soup was cold. " * 1000)
        refused.set()
        while (await post(client, "Fine.")).status_code != 200:
            pass
        return late

    monkeypatch.setattr(Samlm, "probabilities", probabilities)
    assert asyncio.run(scenario(connect(max_seconds=1))).status_code == 503
    assert sum(size > 20 for size in batches) <= 1  # the small ones are those of "Fine."
