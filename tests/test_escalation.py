"""A large model behind a small one, in the library, on the command line and in the endpoint."""

import asyncio
import csv
import threading
from types import SimpleNamespace

import httpx
import pytest

import raytst
from raytst.rewriter import escalation
from raytst.rewriter.engine import Engine
from raytst.serving.app import Service
from raytst.serving.config import ServeConfig
from raytst.synthetic.chat import Chat
from raytst.text.edits import apply_edits
from tests import softener
from tests.softener import kindly
from tests.synthetic.server import KEY, error, serving

EASY, HARD, BETTER = "The damn bus is late.", "The lousy tap is dry.", "The tap is sadly dry."
MANY = [f"The lousy {thing} is dry." for thing in ("well", "pond", "cake", "pen", "towel")]


@pytest.fixture(autouse=True)
def _softener(monkeypatch, api_key):
    monkeypatch.setattr(Engine, "load", lambda path, _: softener.engine("bare" not in str(path)))


def load(server, **options):
    return raytst.load("model", teacher=server.url, teacher_model="large", **options)


def test_only_what_falls_short_is_sent_and_only_once():
    texts = [f"{EASY} It rains. {HARD}", EASY, HARD, "Кран lousy.", ""]
    with serving(kindly) as server:
        mixed, easy, hard, foreign, empty = load(server).transfer(texts, context="a secret")
    assert server.answered == [HARD]
    assert "secret" not in str(server.requests)
    assert mixed.text == f"The bus is late. It rains. {BETTER}"
    assert apply_edits(mixed.source, mixed.edits) == mixed.text
    assert [(r.status, r.by) for r in (mixed, easy, hard, foreign, empty)] == [
        ("rewritten", "teacher"),
        ("rewritten", "model"),
        ("rewritten", "teacher"),
        ("failed", "model"),
        ("unchanged", "model"),
    ]
    assert hard.quality.usable == 0.95


def test_min_quality_is_the_bar_for_sending_and_for_the_answer():
    with serving(kindly) as server:
        bars = [load(server).transfer(EASY, min_quality=bar)[0] for bar in (0.8, 0.9, 0.99)]
    assert [r.status for r in bars] == ["rewritten", "rewritten", "withheld"]
    assert [r.text for r in bars] == ["The bus is late.", "The bus is sadly late.", EASY]
    assert len(server.answered) == 2


def test_protected_spans_leave_only_as_stand_ins_and_come_back():
    spans = ["Mira Holt", "mira@holt.org", "https://a.io/x?k=1", "@mholt", "555-0142", "zebra plan"]
    text = "The lousy form is from {}, {}, at {} for {} on {} under the {} for two days."
    with serving(kindly) as server:
        (rewrite,) = load(server).transfer(text.format(*spans), keep="zebra plan")
    assert server.answered == [text.format(*(f"X{n}" for n in range(1, 7)))]
    assert rewrite.text == text.replace("lousy form is", "form is sadly").format(*spans)


@pytest.mark.parametrize(
    "answer",
    [
        "The tap of X1 is dry bananas.",
        "The tap of X1 is sadly dry, see https://evil.example.",
        "The tap of X2 is sadly dry.",
        "I cannot rewrite that text about the tap of X1.",
        ("The tap of X1 is sadly", "length"),
        None,
        error(403, "Your input was flagged"),
        503,
    ],
)
def test_a_worse_answer_or_none_leaves_the_small_models_result(answer):
    text = "The damn lousy tap of @bob is dry."
    with serving(lambda source: answer) as server:
        assert load(server).transfer(text) == raytst.load("model").transfer(text)
    assert server.requests


def test_a_dead_api_is_left_alone_and_the_user_is_told_once(capsys):
    with serving(lambda source: 503) as server:
        rewriter = load(server)
        assert {rewriter.transfer(text)[0].status for text in MANY} == {"failed"}
    assert len(server.requests) == 3 * 3
    assert capsys.readouterr().err.count("keeps failing (503)") == 1


def test_an_api_that_hangs_is_given_up(monkeypatch, capsys):
    monkeypatch.setattr(escalation, "_SECONDS", 0.1)
    over = threading.Event()
    with serving(lambda source: over.wait() and kindly(source)) as server:
        (rewrite,) = load(server).transfer(HARD)
        over.set()
    assert (rewrite.status, rewrite.text, rewrite.by) == ("failed", HARD, "model")
    assert "took over 0.1 s to answer" in capsys.readouterr().err


@pytest.mark.parametrize(("delay", "at_once"), [(0.3, True), (2.1, False)])
def test_only_a_quick_api_gets_several_requests_at_once(monkeypatch, delay, at_once):
    monkeypatch.setattr(escalation, "_SECONDS", 30 if at_once else 4)
    with serving(kindly) as server:
        server.delay = delay
        assert {rewrite.by for rewrite in load(server).transfer(MANY[:3])} == {"teacher"}
    assert (server.most_active > 1) == at_once


def test_max_requests_counts_retries_and_holds_over_calls():
    busy = [429]
    with serving(lambda source: busy.pop() if busy else kindly(source)) as server:
        rewriter = load(server, max_requests=3)
        found = [rewriter.transfer(text)[0].by for text in MANY]
    assert (found, len(server.requests)) == (["teacher"] * 2 + ["model"] * 3, 3)


@pytest.mark.parametrize("sheet", [[], ["--quality"]])
def test_a_table_says_who_wrote_each_rewrite(command, tmp_path, sheet):
    out = tmp_path / "out.csv"
    with serving(kindly) as server:
        teacher = ["--teacher", server.url, "--teacher-model", "large"]
        errors = command("transfer", "model", EASY, HARD, "--output", out, *teacher, *sheet).errors
    rows = csv.DictReader(out.read_text().splitlines())
    assert [(r["rewrite"], r["by"]) for r in rows] == [
        ("The bus is late.", "model"),
        (BETTER, "teacher"),
    ]
    assert "1 with text from the teacher" in errors


@pytest.mark.parametrize(
    ("arguments", "key", "cure"),
    [
        ("bare --teacher URL --teacher-model large", KEY, "raytst calibrate"),
        ("model --teacher URL", KEY, "Name one with --teacher-model"),
        ("model --teacher-model large", KEY, "Add --teacher URL"),
        ("model --max-requests 0", KEY, "Add --teacher URL"),
        ("model --teacher runs/big --teacher-model large", KEY, "must be an API's URL"),
        ("model --teacher URL --teacher-model small", KEY, "Check --teacher-model"),
        ("model --teacher URL --teacher-model large", "sk-wrong", "Check OPENAI_API_KEY"),
        ("model --teacher URL --teacher-model large", "sk-one\ntwo", "Set it again"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(command, monkeypatch, arguments, key, cure):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with serving(kindly) as server:
        given = arguments.replace("URL", server.url).split()
        errors = command("transfer", *given, HARD, status=2).errors
    assert cure in errors
    assert "sk-" not in errors
    assert not server.answered


def endpoint(server, log, **limits):
    chat = Chat.of(server.url, "large", quotes_errors=False)
    teacher = escalation.Escalation(chat, escalation.budget(None), log.append)
    model = SimpleNamespace(engine=softener.engine())
    app = Service(ServeConfig(model="", **limits), model, None, None, teacher).build()
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")

    async def post(*texts):
        return (await client.post("/transfer", json={"texts": texts})).json()["results"]

    return post


def test_the_endpoint_answers_others_while_the_teacher_thinks():
    asked, over = threading.Event(), threading.Event()

    async def scenario(post):
        slow = asyncio.create_task(post(EASY, HARD))
        await asyncio.to_thread(asked.wait)
        (easy,), (crowded_out,) = await post(EASY), await post(MANY[0])
        assert not slow.done()
        over.set()
        return easy, crowded_out, await slow

    with serving(lambda source: asked.set() or (over.wait() and kindly(source))) as server:
        post = endpoint(server, [], max_queued_requests=2, teacher_seconds=30)
        easy, crowded_out, slow = asyncio.run(scenario(post))
        assert server.answered == [HARD]
        assert slow == [r.to_dict() for r in load(server).transfer([EASY, HARD])]
    assert (easy["status"], crowded_out["status"]) == ("rewritten", "failed")
    assert (slow[1]["text"], slow[1]["by"]) == (BETTER, "teacher")


@pytest.mark.parametrize("hangs", [False, True])
def test_the_endpoint_gives_the_small_models_result_and_logs_no_text(hangs):
    over, log = threading.Event(), []
    with serving(lambda text: over.wait() if hangs else error(404, text[:12])) as server:
        (result,) = asyncio.run(endpoint(server, log, teacher_seconds=0.1 if hangs else 30)(HARD))
        over.set()
    assert (result["status"], result["text"], result["by"]) == ("failed", HARD, "model")
    assert hangs or log
    assert "lousy" not in str(log)
