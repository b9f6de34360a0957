"""The HTTP service without Ray. tests/cluster/test_serve.py has it on Ray Serve."""

import asyncio
import itertools
import shutil
import threading
from types import SimpleNamespace

import httpx
import pytest
from pydantic import ValidationError

import raytst
from raytst.errors import UserError
from raytst.rewriter.engine import Engine
from raytst.serving import batcher
from raytst.serving.app import Service
from raytst.serving.config import ServeConfig
from raytst.serving.live import LiveModel
from raytst.serving.schema import TransferAnswer, TransferBody
from raytst.storage import Location
from tests.toy_pairs import PAIRS

COLD, RUDE = "The soup at this restaurant near the station was cold.", "The waiter was rude."


@pytest.fixture
def connect(models, tmp_path):
    def client(model=None, **limits):
        live = LiveModel(Location.of(model or models("samlm")), Location.of(tmp_path))
        app = Service(ServeConfig(model="", **limits), live, None, None).build()
        return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    return client


def post(client, text=None, texts=None):
    return client.post("/transfer", json={"text": text, "texts": texts, "to": "positive"})


def test_a_generator_answers_as_in_the_library_and_needs_no_target(connect, generator):
    texts = [source for source, _ in PAIRS[:6]]

    async def scenario(client):
        return await asyncio.gather(*(client.post("/transfer", json={"text": t}) for t in texts))

    answers = [TransferAnswer(**a.json()) for a in asyncio.run(scenario(connect(generator)))]
    expected = raytst.load(generator).transfer(texts, "polite")
    assert [(a.results[0].text, a.results[0].status) for a in answers] == [
        (rewrite.text, rewrite.status) for rewrite in expected
    ]
    assert [a.results[0].text for a in answers] == [wanted for _, wanted in PAIRS[:6]]


def test_the_schema_describes_every_key_of_an_answer(connect):
    body = {"text": RUDE, "to": "positive", "keep": RUDE, "n_best": 2}
    answer = asyncio.run(connect().post("/transfer", json=body)).json()
    assert TransferAnswer(**answer).model_dump(exclude_unset=True) == answer
    (result,) = answer["results"]
    assert (result["failures"], result["by"]) == ([{"sentence": RUDE, "reason": "style"}], "model")


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 422, "either text or texts"),
        ({"text": "a", "to": None}, 422, "'negative', 'positive'"),
        ({"text": 7}, 422, "text: Input should be a valid string"),
        ({"text": "a", "strength": 2}, 422, "strength"),
        ({"text": "a", "strenght": 1}, 422, "Did you mean 'strength'"),
        ({"text": "a", "quality": True}, 422, "raytst calibrate"),
        ({"texts": ["a"], "context": []}, 422, "one for each"),
        ({"texts": [1] * 900_000}, 422, "texts.0: Input should be a valid string"),
        ({"texts": [""] * 900_000}, 413, "900,000, over the limit of 1,024. Send them"),
        ({"text": "a" * 20_001}, 413, "over the limit of 20,000. Split it"),
        ({"text": "a", "context": "a" * 20_001}, 413, "a context is 20,001"),
        ({"text": "a " * 10_000, "keep": "a " * 9999 + "b"}, 413, "a phrase to keep is 19,999"),
    ],
)
def test_refusals(connect, body, status, message):
    answer = asyncio.run(connect().post("/transfer", json={"to": "positive"} | body))
    assert (answer.status_code, message in answer.json()["error"]) == (status, True)


@pytest.mark.parametrize("field", ["texts", "context", "keep", None])
def test_validation_stops_at_the_first_error(field):
    """Describing each of 900,000 errors would block the event loop for seconds."""
    body = {field: [1] * 900_000} if field else dict.fromkeys(map(str, range(300_000)))
    with pytest.raises(ValidationError) as refused:
        TransferBody.model_validate({"text": "a"} | body)
    assert refused.value.error_count() <= 2  # a string or a list has one error as each


@pytest.mark.parametrize(
    "body",
    [
        {"text": "a " * 10_000, "keep": "a " * 499 + "b"},
        {"text": f"The waiter was{' ' * 19_900}rude."},
    ],
    ids=["keep", "spaces"],
)
def test_the_most_repetitive_requests_within_the_limits_are_answered(connect, models, body):
    answer = asyncio.run(connect().post("/transfer", json={"to": "positive"} | body))
    (expected,) = raytst.load(models("samlm")).transfer(
        body["text"], "positive", keep=body.get("keep", ())
    )
    assert answer.json()["results"][0]["text"] == expected.text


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
    client = connect(max_seconds=0.3)  # now, or its warm-up would be the one to get stuck

    async def scenario():
        slow = asyncio.create_task(post(client, "a"))
        await asyncio.to_thread(entered.wait, 30)
        return await client.get("/health"), await slow

    def stuck(*_):
        entered.set()
        release.wait(30)
        return []

    monkeypatch.setattr(Engine, "rewrite_sentences", stuck)
    health, slow = asyncio.run(scenario())
    release.set()
    assert (health.status_code, slow.status_code) == (200, 503)
    assert "over the limit of 0.3 s" in slow.json()["error"]


def test_a_replica_that_starts_on_a_broken_folder_takes_the_last_good_model(models, tmp_path):
    folder = Location.of(shutil.copytree(models("samlm"), tmp_path / "model"))
    first = LiveModel(folder, Location.of(tmp_path / "backups"))
    (folder / "model.json").remove()
    assert LiveModel(folder, Location.of(tmp_path / "backups")).engine.info == first.engine.info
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
    monkeypatch.setattr(Engine, "warm_up", lambda self: None)  # it would count as a slice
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
