import csv
import itertools
from functools import partial
from unittest import mock

import pytest

import raytst
from raytst import cli
from raytst.api import open_corpus
from raytst.storage import Location, locked
from raytst.synthetic.select import SelectForTraining
from tests import toy_pairs, toys
from tests.cluster.helpers import flags
from tests.synthetic.server import KEY, serving

pytestmark = pytest.mark.usefixtures("private_ray", "api_key")
KINDER = dict(toy_pairs.PAIRS[:200])


@pytest.fixture
def rude(tmp_path):
    (tmp_path / "rude.txt").write_text("".join(f"{text}\n" for text in [*KINDER, *KINDER]))
    return tmp_path / "rude.txt"


def read(file):
    with file.open(newline="") as source:
        return [tuple(row.values()) for row in csv.DictReader(source)]


def test_an_api_is_paid_once_a_row_through_an_outage_and_more_rows(rude, tmp_path, command):
    texts, out, busy = list(KINDER), tmp_path / "pairs.csv", set()
    odd = {texts[3]: "I cannot help with that.", texts[4]: ("The", "length"), texts[5]: texts[5]}

    def answer(source):
        if server.is_down and len(server.answered) >= 140:
            return 503
        if source in texts[::10] and source not in busy:
            busy.add(source)
            return 429
        return odd.get(source, f'Here is the rewritten text:\n"{KINDER[source]}"')

    with serving(answer) as server:
        server.is_down, server.delay = True, 0.02
        asked = ["pairs", rude, "--out", out, "--teacher", server.url, "--teacher-model", "large"]
        asked += ["--describe", "Polite=as our hosts speak", "--concurrency", 3]
        errors = command(*asked, "--rows", 180, status=1).errors
        assert f"Sending 180 requests, 3 at a time, to large at {server.url}." in errors
        assert not out.exists()
        assert "--resume" in command(*asked, status=2).errors
        server.is_down = False
        assert "Sending 40 requests" in command(*asked, "--rows", 180, "--resume").errors
        printed = command(*asked, "--resume")

    assert sorted(server.answered) == sorted(texts)
    assert server.most_active == 3
    assert ["as our hosts speak" in prompt for prompt in server.prompts] == [True]
    assert read(out) == [(a, b, "polite", "rude") for a, b in KINDER.items() if a not in odd]
    for line in ("Kept 197 of 200", "1: a refusal", "1: cut off", "1: a copy", "1,800 in, 400 out"):
        assert line in printed
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(KEY.encode() in file.read_bytes() for file in files)
    out.write_text(out.read_text() + "mine,edited,polite,rude\n")
    assert "is not overwritten" in command(*asked, "--resume", status=2).errors


def test_examples_of_one_style_give_pairs_that_are_reversed(tmp_path):
    voice = {"@all Ahoy, the galley be open!": "@all The galley is open.", "=Arr, no": "=Oh no"}
    (tmp_path / "pirate.txt").write_text("\n".join(voice))
    with serving(voice.get) as server:
        options = {"teacher": server.url, "teacher_model": "large"}
        with pytest.raises(raytst.UserError, match="add --style house"):
            raytst.pairs(tmp_path / "pirate.txt", tmp_path / "p.csv", to="house", **options)
        made = raytst.pairs(tmp_path / "pirate.txt", tmp_path / "p.csv", **options)
    assert not any(cell[0] in "=@" for row in read(tmp_path / "p.csv") for cell in row)
    learnt = [(r.style, r.text, r.to, r.rewrite) for r in open_corpus(made["path"]).rows() if r.to]
    assert learnt == [("plain", plain, "pirate", own) for own, plain in voice.items()]


@pytest.mark.parametrize(
    ("key", "model", "cure"),
    [("sk-wrong", "large", "Check OPENAI_API_KEY"), (KEY, "small", "--teacher-model")],
)
def test_a_wrong_key_or_model_stops_at_once(
    toy_corpus, tmp_path, monkeypatch, command, key, model, cure
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with serving(str.upper) as server:
        asked = ["pairs", toy_corpus, "--out", tmp_path / "p.csv", "--teacher", server.url]
        errors = command(*asked, "--teacher-model", model, status=2).errors
        assert cure in errors
        assert key not in errors
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        assert "1: a copy" in command(*asked, "--teacher-model", "large", "--rows", 1)


def test_a_model_teaches_from_training_rows_alone(toy_corpus, models, tmp_path):
    made = raytst.pairs(toy_corpus, tmp_path / "p.parquet", teacher=models("samlm"), rows=300)
    rows = [row for row in open_corpus(made["path"]).rows() if row.to == "positive"]
    assert made["kept"] + sum(made["dropped"].values()) == made["tried"] == 300
    assert 100 < len(rows) <= 150
    assert {row.text for row in rows} <= {row.text for row in toys.TRAIN if row.style == "negative"}
    wanted = raytst.load(models("samlm")).transfer([row.text for row in rows], "positive")
    assert [row.rewrite for row in rows] == [rewrite.text for rewrite in wanted]


def test_a_model_with_a_judge_keeps_what_passes_and_is_not_asked_twice(
    toy_corpus, judged, tmp_path, command
):
    out = tmp_path / "p.csv"
    asked = ["pairs", toy_corpus, "--out", out, "--teacher", judged, "--rows", 20]
    assert "quality under 1" in command(*asked, "--min-quality", 1)
    assert "Rewriting" not in command(*asked, "--resume", "--min-quality", 0).errors
    every = read(out)
    found = raytst.load(judged).assess(*([row[side] for row in every] for side in range(3)))
    usable = sorted(quality.usable for quality in found)
    gap, bar = max((b - a, (a + b) / 2) for a, b in itertools.pairwise(usable))
    assert "Judging" not in command(*asked, "--resume", "--min-quality", bar).errors
    assert gap > 0
    wanted = [row[:4] for row, q in zip(every, found, strict=True) if q.usable >= bar]
    assert [row[:4] for row in read(out)] == wanted


def test_a_second_command_on_the_same_table_is_refused_before_it_pays(rude, tmp_path, command):
    with serving(KINDER.get) as server, locked(Location.of(tmp_path / "p.csv.answers")):
        asked = ["pairs", rude, "--out", tmp_path / "p.csv", "--teacher", server.url]
        errors = command(*asked, "--teacher-model", "large", status=2).errors
    assert "another process" in errors
    assert not server.answered


@pytest.mark.slow
def test_an_apis_pairs_are_judged_in_a_style_that_the_corpus_lacks(rude, tmp_path, request):
    with serving(KINDER.get) as server:
        options = {"teacher": server.url, "teacher_model": "large", "describe": {"polite": "kind"}}
        ask = partial(raytst.pairs, rude, tmp_path / "p.csv", rows=30, **options)
        with pytest.raises(raytst.UserError, match="quality is unavailable"):
            ask(min_quality=1)
        assert not server.answered
        request.getfixturevalue("with_judge")
        assert ask(min_quality=1)["dropped"] == {"quality under 1": 30}
        assert ask(min_quality=1e-9, resume=True)["kept"] > 0
    assert len(server.answered) == 30


@pytest.mark.slow
@pytest.mark.usefixtures("with_judge")
def test_one_run_trains_a_teacher_makes_pairs_and_learns_them_through_a_stop(
    base, toy_corpus, tmp_path, command
):
    run, own = tmp_path / "run", {"teacher_rows": 400, "min_quality": 1, "epochs": 2}
    own["candidates"] = 1  # of several, the judge might not choose the teacher's own best
    asked = ["train", toy_corpus, "--out", run, "--method", "seq2seq", "--to", "positive"]
    asked += flags(toy_pairs.QUICK | own | {"base": base, "teacher": "samlm", "max_steps": 150})
    with (
        mock.patch.object(SelectForTraining, "build", side_effect=raytst.UserError("stopped")),
        pytest.raises(SystemExit),
    ):
        cli.main([*map(str, asked)])
    with mock.patch(
        "raytst.cluster.stages.RayCluster.run_actors", side_effect=AssertionError
    ) as shards:
        assert "(seq2seq)" in command(*asked, "--resume")
    assert not shards.mock_calls

    pairs, teacher = read(run / "pairs.csv"), raytst.load(run / "teacher")
    assert 50 < len(pairs) <= 100
    assert {pair[2:] for pair in pairs} == {("positive", "negative")}
    real = [pair[1] for pair in pairs]
    assert all(any(text in row.text for row in toys.TRAIN) for text in real)
    assert [pair[0] for pair in pairs] == [r.text for r in teacher.transfer(real, "negative")]
    assert raytst.load(run).targets == ("positive",)
    assert "usable" in raytst.load(run).info["dev"]


@pytest.mark.slow
def test_a_sweep_takes_a_teacher_and_shares_its_pairs(base, toy_corpus, models, tmp_path):
    settings = toy_pairs.QUICK | {"base": base, "teacher": str(models("samlm")), "epochs": 1}
    options = {"methods": "seq2seq", "trials": 2, "quality": False}
    with pytest.raises(raytst.UserError, match="cannot search teacher_rows"):
        raytst.sweep(toy_corpus, tmp_path, settings=settings | {"teacher_rows": [5, 9]}, **options)
    trained = raytst.sweep(
        toy_corpus, tmp_path, settings=settings | {"teacher_rows": 99}, **options
    )
    assert [trial["status"] for trial in trained.trials] == ["finished"] * 2
    assert 50 < len(read(tmp_path / "pairs.csv")) <= 99
    assert not (tmp_path / "teacher").exists()
