"""What is hard to bring about through a real endpoint."""

import asyncio
import itertools
import shutil
import threading
from types import SimpleNamespace

import httpx
import pytest

import raytst
from raytst.errors import UserError
from raytst.rewriter.engine import Engine
from raytst.serving import batcher
from raytst.serving.app import Service
from raytst.serving.config import ServeConfig
from raytst.serving.live import LiveModel
from raytst.storage import Location

COLD, RUDE = "The soup at this restaurant near the station was cold.", "The waiter was rude."


@pytest.fixture
def connect(models, tmp_path):
    model = LiveModel(Location.of(models("samlm")), Location.of(tmp_path))

    def client(**limits):
        app = Service(ServeConfig(model="", **limits), model, None, None).build()
        return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    return client


def post(client, text=None, texts=None):
    return client.post("/transfer", json={"text": text, "texts": texts, "to": "positive"})


def test_a_request_that_breaks_the_model_fails_alone(connect, monkeypatch):
    real, sizes = Engine.rewrite_sentences, []

    def rewrite(self, sentences):
        sizes.append(len(sentences))
        if any(sentence.segment.text == "poison" for sentence in sentences):
            raise RuntimeError
        return real(self, sentences)

    async def scenario(client):
        return await asyncio.gather(*(post(client, text) for text in ("a", "b", "poison", "c")))

    monkeypatch.setattr(Engine, "rewrite_sentences", rewrite)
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

    def stuck(*_):
        entered.set()
        release.wait(30)
        return []

    monkeypatch.setattr(Engine, "rewrite_sentences", stuck)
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


@pytest.fixture
def slices(monkeypatch):
    """Each slice's sentences, from a model that takes a tenth of a second a sentence.

    The time passes on the batcher's clock alone. A slice waits for `gate`, if that is cleared.
    """

    class Slices(list):
        now, gate, entered = 0.0, threading.Event(), threading.Event()

    real, seen = Engine.rewrite_sentences, Slices()

    def rewrite(self, sentences):
        seen.append([sentence.segment.text for sentence in sentences])
        seen.entered.set()
        seen.gate.wait(60)
        seen.now += 0.1 * len(sentences)
        return real(self, sentences)

    seen.gate.set()
    monkeypatch.setattr(Engine, "rewrite_sentences", rewrite)
    monkeypatch.setattr(batcher, "time", SimpleNamespace(monotonic=lambda: seen.now))
    return seen


async def during_the_first_slice(slices, first, then):
    """Send `first`, and once the model has begun on it, do `then` and send one sentence."""
    slices.gate.clear()
    large = asyncio.create_task(first)
    await asyncio.to_thread(slices.entered.wait, 30)
    small = asyncio.create_task(then(large))
    for _ in range(200):  # until it is queued
        await asyncio.sleep(0)
    slices.gate.set()
    return await asyncio.gather(large, small, return_exceptions=True)


@pytest.mark.parametrize("texts", [[COLD] * 200, [f"{COLD} " * 200]], ids=["texts", "one text"])
def test_one_sentence_waits_for_one_slice_of_two_hundred(connect, slices, models, texts):
    client = connect()
    first = post(client, texts=texts)
    large, small = asyncio.run(during_the_first_slice(slices, first, lambda _: post(client, RUDE)))
    assert slices[1] == [RUDE]
    assert max(map(len, slices)) <= 1 + 256 // len(COLD)
    assert small.status_code == 200
    expected = raytst.load(models("samlm")).transfer(texts, "positive")
    assert [r["text"] for r in large.json()["results"]] == [r.text for r in expected]


def test_a_stream_of_small_requests_does_not_starve_a_large_one(connect, slices):
    async def scenario(client):
        large = asyncio.create_task(post(client, f"{COLD} " * 100))

        async def pester():
            for _ in itertools.takewhile(lambda _: not large.done(), range(100)):
                await post(client, RUDE)

        await asyncio.gather(*(pester() for _ in range(30)))

    asyncio.run(scenario(connect()))
    own = [index for index, sentences in enumerate(slices) if COLD in sentences]
    assert len(own) > 5
    assert all(later - earlier <= 2 for earlier, later in itertools.pairwise(own[:-1]))


def test_work_that_cannot_finish_in_time_is_refused_at_once(connect, slices):
    client = connect()
    texts = [f"{COLD} " * (19_900 // (len(COLD) + 1))] * 200
    first = post(client, texts=texts)
    large, small = asyncio.run(during_the_first_slice(slices, first, lambda _: post(client, RUDE)))
    assert (large.status_code, small.status_code) == (413, 200)
    assert slices.now < 1
    assert "over the limit of 60 s. Send up to" in large.json()["error"]


def test_work_that_just_fits_is_not_refused(connect, slices):
    assert asyncio.run(post(connect(), texts=[COLD] * 590)).status_code == 200
    assert slices.now == pytest.approx(59)


def test_a_departed_callers_work_is_dropped_at_the_next_slice(connect, slices):
    client = connect()

    async def leave(large):
        large.cancel()
        return await post(client, RUDE)

    _, small = asyncio.run(during_the_first_slice(slices, post(client, texts=[COLD] * 480), leave))
    assert (small.status_code, slices[1:]) == (200, [[RUDE]])
