"""`raytst pairs` against servers that behave as real providers do. Its stages run without Ray."""

import contextlib
import csv
import json
import socket
from types import SimpleNamespace

import pytest

import raytst
from raytst.cluster import pipeline
from raytst.synthetic import chat
from tests import toy_pairs
from tests.synthetic.server import KEY, Raw, error, serving
from tests.toys import SHARED, needs_shared

KINDER = dict(toy_pairs.PAIRS[:30])
FIRST, *_, LAST = KINDER


@pytest.fixture(autouse=True)
def waits(monkeypatch, api_key):
    """The seconds that would have been slept."""
    slept = []
    monkeypatch.setattr(chat, "time", SimpleNamespace(monotonic=lambda: 0, sleep=slept.append))
    return slept


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "connect", lambda address: contextlib.nullcontext())
    monkeypatch.setattr(pipeline, "Capacity", SimpleNamespace(of_cluster=lambda: None))
    monkeypatch.setattr(pipeline, "check_shared", lambda *_: None)
    monkeypatch.setattr(pipeline, "prepare", lambda s, store, _: toy_pairs.build(s[0], store))

    def pairs(url, texts=KINDER, **options):
        corpus, out = tmp_path / "rude.jsonl", tmp_path / "pairs.csv"
        corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        options = {"teacher_model": "large", "to": "civil", "concurrency": 2} | options
        made = raytst.pairs(corpus, out, teacher=url, styles={"rude": "rude"}, **options)
        with out.open(newline="", encoding="utf-8-sig") as file:
            return {row["source"]: row["rewrite"] for row in csv.DictReader(file)}, made["dropped"]

    return pairs


def test_a_request_asks_for_json_and_describes_a_known_style(make):
    with serving(lambda source: json.dumps({"rewrite": KINDER[source]})) as server:
        assert make(server.url) == (KINDER, {})
    path, headers, body = server.requests[0]
    assert (path, len(server.requests)) == ("/v1/chat/completions", len(KINDER))
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["rewrite"]
    assert "no swearing, slur or name-calling" in body["messages"][0]["content"]
    assert body["max_tokens"] > 2048  # the only name that Ollama heeds
    assert "api-key" not in headers


def refuses(name, refusal):
    return lambda body: name in body and refusal


MISTRAL = {"detail": [{"type": "extra_forbidden", "loc": ["body", "max_completion_tokens"]}]}
OPENAI = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
VLLM = "This model's maximum context length is 2048 tokens. However, you requested 2301 tokens"
DEEPSEEK = "This response_format type is unavailable now"


@pytest.mark.parametrize(
    ("check", "wasted", "fields"),
    [
        (refuses("max_completion_tokens", Raw(422, MISTRAL)), 0, "max_tokens response_format"),
        (refuses("max_tokens", error(400, OPENAI)), 1, "max_completion_tokens response_format"),
        (refuses("max_tokens", Raw(400, {"message": VLLM})), 1, "response_format"),
        (refuses("response_format", error(400, DEEPSEEK)), 1, "max_tokens"),
        (refuses("response_format", error(422, "Invalid input")), 1, "max_tokens"),
    ],
    ids=["mistral", "openai", "vllm", "deepseek", "terse"],
)
def test_what_a_server_refuses_is_left_out_from_then_on(make, check, wasted, fields):
    with serving(KINDER.get, check) as server:
        assert make(server.url) == (KINDER, {})
    assert len(server.requests) == len(KINDER) + wasted
    assert {*server.requests[-1][2]} == {"model", "messages", *fields.split()}


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_azure_keeps_its_query_and_gets_its_header(make, capsys, ending):
    with serving(KINDER.get) as server:
        assert make(f"{server.url}{ending}?api-version=2024-10-21") == (KINDER, {})
    path, headers, _ = server.requests[0]
    assert (path, headers["api-key"]) == ("/v1/chat/completions?api-version=2024-10-21", KEY)
    assert "api-version" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (None, "empty"),
        ([{"type": "thinking", "thinking": []}], "empty"),
        (
            Raw(200, {"choices": [{"message": None, "finish_reason": "content_filter"}]}),
            "a refusal",
        ),
        (Raw(200, {"choices": [{"message": {"content": None, "refusal": "No."}}]}), "a refusal"),
        (error(403, "large requires moderation. Your input was flagged"), "rejected by the API"),
        (error(400, "The response was filtered", code="content_filter"), "rejected by the API"),
        (Raw(200, error(0, "Your input was flagged", code=403).body), "rejected by the API"),
        (error(400, "Content Exists Risk"), "rejected by the API"),
        (error(400, VLLM), "rejected by the API"),
    ],
)
def test_one_bad_text_costs_one_row_wherever_it_stands(make, given, reason):
    with serving(lambda text: given if text in (FIRST, LAST) else KINDER[text]) as server:
        kept, dropped = make(server.url)
        assert {*KINDER} - {*kept} == {FIRST, LAST}
        assert dropped == {reason: 2}
        sent = len(server.requests)
        assert make(server.url, resume=True, rows=99) == (kept, dropped)
    assert len(server.requests) == sent


def test_content_may_be_a_list_of_parts(make):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    with serving(lambda text: [thinking, {"type": "text", "text": KINDER[text]}]) as server:
        assert make(server.url) == (KINDER, {})


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Slow down", "code": 429}},
        {"error": {"message": "Slow down", "code": "rate_limit_exceeded"}},
        {"choices": [{"message": {"content": "The"}, "error": {"code": 502}}]},
    ],
)
def test_an_error_inside_a_200_is_retried(make, body):
    errors = {FIRST: Raw(200, body), LAST: Raw(200, body)}
    with serving(lambda text: errors.pop(text, KINDER[text])) as server:
        assert make(server.url) == (KINDER, {})


@pytest.mark.parametrize(("headers", "wanted"), [({}, 63), ({"Retry-After": "61"}, 61)])
def test_retries_outlast_a_limit_per_minute(make, waits, headers, wanted):
    busy = Raw(429, {"error": {"message": "Rate limit reached"}}, headers)
    with serving(lambda text: busy if sum(waits) <= 60 else KINDER[text]) as server:
        assert make(server.url) == (KINDER, {})
    assert sum(waits) == wanted


@pytest.mark.parametrize(
    ("refusal", "cure"),
    [
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "no credit"),
        (error(402, "Payment required"), "no credit"),
        (error(400, "Your credit balance is too low"), "no credit"),
        (error(400, f"The organization of {KEY} is disabled"), r"of \[key\] is disabled"),
        (error(401, KEY), "Check OPENAI_API_KEY"),
    ],
)
def test_a_fault_of_the_account_stops_the_work_and_costs_no_row(make, waits, refusal, cure):
    with serving(lambda text: refusal if len(server.answered) == 5 else KINDER[text]) as server:
        with pytest.raises(raytst.UserError, match=cure) as stop:
            make(server.url, concurrency=1)
        assert not waits
        assert "--resume" in str(stop.value)
        assert not any(word in str(stop.value) for word in (KEY, "--concurrency"))
    with serving(KINDER.get) as server:
        assert make(server.url, resume=True) == (KINDER, {})
    assert len(server.requests) == len(KINDER) - 5


@pytest.mark.parametrize(
    "reply",
    [error(400, "no such model"), Raw(200, "<html>"), Raw(307, "", {"Location": "/elsewhere"})],
)
def test_a_server_that_answers_nothing_stops_the_work_early(make, reply):
    with serving(lambda text: reply) as server, pytest.raises(raytst.UserError, match="the URL"):
        make(server.url)
    assert len(server.requests) <= 10
    assert {path for path, *_ in server.requests} == {"/v1/chat/completions"}


def test_a_context_too_short_for_any_request_stops_the_work_and_costs_no_row(make):
    with serving(lambda text: error(400, VLLM)) as server:
        with pytest.raises(raytst.UserError, match="a longer context"):
            make(server.url)
        assert len(server.requests) <= 10
    with serving(KINDER.get) as server:
        assert make(server.url, resume=True) == (KINDER, {})


def test_a_closed_port_is_not_waited_for(make, waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(raytst.RaytstError, match="does not answer") as stop:
            make(f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}/v1?key=secret")
    assert (waits, "secret" in str(stop.value)) == ([1, 2], False)


def test_one_answer_to_many_sources_is_no_rewrite(make):
    stock = dict.fromkeys(list(KINDER)[:3], "The matter lies beyond my remit.")
    alike = dict.fromkeys(
        [f"you are {w} wrong" for w in ("so", "damn", "bloody")], "You are wrong."
    )
    with serving((KINDER | stock | alike).get) as server:
        kept, dropped = make(server.url, KINDER | alike)
    assert dropped == {"the same answer to other sources": 3}
    assert {*kept} == {*KINDER, *alike} - {*stock}


def test_an_api_gets_a_random_sample_unless_told_to_take_more(make, monkeypatch, capsys):
    monkeypatch.setattr("raytst.runs.pairs._API_ROWS", 10)
    with serving(KINDER.get) as server:
        sample = make(server.url)[0]
        assert len(sample) == len(server.requests) == 10
        assert list(sample) != list(KINDER)[:10]
        assert "For more, add --rows" in capsys.readouterr().err
        more = make(server.url, resume=True, rows=20)[0]
        assert make(server.url, resume=True)[0] == more
    assert len(more) == len(server.requests) == 20


@needs_shared
@pytest.mark.parametrize("name", ["answers", "answers-in-parts", "answers-error-200"])
def test_reported_answers_give_the_right_pairs(make, name):
    lines = map(json.loads, (SHARED / f"inputs/{name}.jsonl").read_text().splitlines())
    cases = {line["text"]: line for line in lines}

    def answer(text):
        first = cases[text].pop("first_body", None)
        return Raw(200, first) if first else (cases[text]["content"], cases[text]["finish_reason"])

    with serving(answer) as server:
        kept = make(server.url, cases)[0]
    for text, case in cases.items():
        assert kept.get(text) in [case["right"], *[None] * ("drop" in case["rule"])], case["kind"]
