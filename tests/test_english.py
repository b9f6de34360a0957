"""The shipped model, its corpus and its ratings."""

import json
import subprocess
import sys
from collections import Counter

import pytest

import raytst
from raytst import english as package
from raytst.api import open_corpus
from raytst.corpus.splits import text_key
from raytst.quality.ratings import ratings
from raytst.runs.config import resolve
from raytst.runs.shipping import write_preferences
from raytst.storage import Location
from tests import toy_pairs
from tests.toys import SHARED, needs_shared

pytestmark = pytest.mark.usefixtures("with_judge")


@pytest.mark.parametrize(
    ("to", "source", "gone", "kept"),
    [
        ("positive", "The lift was broken and our room was filthy.", ["broken", "filthy"], "room"),
        ("negative", "We loved the 3 tacos that Ines brought.", ["loved"], "3 tacos"),
        ("civil", "who wrote this fucking manual, you moron", ["fucking", "moron"], "manual"),
        ("polite", "Send me form 12B by Friday.", ["Send me"], "12B"),
        ("formal", "gonna be late, traffic's nuts lol", ["gonna", "lol"], "traffic"),
        (
            "casual",
            "I regret that I am unable to attend on Sunday.",
            ["regret", "unable"],
            "Sunday",
        ),
        (
            "simple",
            "Tenants must obtain permission prior to painting.",
            ["obtain", "prior"],
            "paint",
        ),
        ("concise", "Due to the fact that it rained, we left at 9.", ["the fact"], "9"),
    ],
)
def test_each_style_is_written_and_its_facts_are_kept(english, to, source, gone, kept):
    (rewrite,) = english.transfer(source, to)
    assert rewrite.status == "rewritten"
    assert kept in rewrite.text
    assert not any(word in rewrite.text for word in gone)


@pytest.mark.parametrize(
    ("to", "text"),
    [
        ("positive", "The pastries were wonderful."),
        ("positive", "Nadia Brandt"),
        ("positive", "Invoice"),
        ("civil", "I disagree with the second point."),
        ("polite", "Regards,\nSam"),
    ],
)
def test_what_is_in_the_style_or_has_none_is_unchanged(english, to, text):
    (rewrite,) = english.transfer(text, to)
    assert (rewrite.text, rewrite.status) == (text, "unchanged")


def test_another_language_stays_and_does_not_pass(english):
    source = "Das Essen war kalt und der Kellner war sehr unhöflich zu uns."
    (rewrite,) = english.transfer(source, "positive")
    assert (rewrite.text, rewrite.failures) == (source, [raytst.Failure(source, "unreadable")])


def test_a_sound_message_of_several_sentences_passes(english):
    body = "Send me the receipt. Call us before noon. Stop e-mailing my manager."
    (rewrite,) = english.transfer(f"Hi Lena,\n\n{body}\n\nRegards,\nSam", "polite", min_quality=0.7)
    assert rewrite.status == "rewritten"
    assert rewrite.text.startswith("Hi Lena,\n\n")
    assert rewrite.text.endswith("\n\nRegards,\nSam")


@needs_shared
def test_texts_that_a_generator_used_to_damage(english):
    for line in (SHARED / "inputs" / "texts.jsonl").read_text().splitlines():
        case = json.loads(line)
        text = english.transfer(case["text"], "positive")[0].text
        assert (text == case["text"]) == case.get("same", False), text
        assert all(text.count(span) == 1 for span in case.get("spans", ())), text


@pytest.mark.usefixtures("english")
def test_once_prepared_it_needs_neither_the_network_nor_transformers():
    program = """
import socket, sys, raytst
socket.socket.connect = None
print(raytst.load("english").transfer("The soup was awful.", "positive")[0].status)
print({"transformers", "ray"} & {*sys.modules})
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"rewritten\nset()\n"


def test_offline_with_nothing_cached_it_says_what_to_fetch_and_where_to_put_it(tmp_path):
    empty = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "RAYTST_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "raytst", "transfer", "english", "--to", "polite", "Go."]
    result = subprocess.run(command, env=empty, capture_output=True, text=True)
    assert result.returncode == 2
    assert "https://huggingface.co/facebook/bart-base/tree/" in result.stderr
    assert f"{tmp_path}/models/facebook/bart-base" in result.stderr


def test_english_text_goes_on_from_it_by_default(toy_corpus, pairs, tmp_path):
    def chosen(corpus, given=None, **reading):
        method, settings = resolve(
            None, None, None, given or {}, open_corpus(corpus, **reading), {}
        )
        return method, getattr(settings, "base", None), getattr(settings, "teacher", None)

    assert chosen(toy_corpus) == ("seq2seq", "english", "english")
    assert chosen(toy_corpus, styles={"a": "negative", "b": "positive"})[1:] == (
        "english",
        "editor",
    )
    assert chosen(pairs, pairs="rude,polite")[:2] == ("seq2seq", "english")
    assert chosen(toy_corpus, {"lambda_eps": 1})[0] == "samlm"
    rows = [(f"Суп номер {n} был холодный", "ab"[n % 2]) for n in range(40)]
    assert chosen(toy_pairs.write_table(tmp_path / "ru.csv", rows, ("text", "style")))[0] == "samlm"


def test_its_preferences_set_a_usable_rewrite_against_an_unusable_one(tmp_path):
    write_preferences(Location.of(tmp_path / "preferences.csv"))
    rows = [row for row in open_corpus(tmp_path / "preferences.csv").rows() if row.to]
    usable = {rating.case: rating.usable for rating in ratings()}
    assert len(rows) > 1000
    assert all(usable[r.text, r.rewrite, r.to] > usable[r.text, r.rejected, r.to] for r in rows)


def test_the_package_holds_what_its_data_card_says():
    counts, card = Counter(p["to"] for p in package.pairs()), package.CORPUS.with_name("README.md")
    assert counts.keys() == {*package.STYLES}
    assert all(f"{count:,}" in card.read_text() and count >= 3000 for count in counts.values())
    assert f"{len(ratings()):,}" in card.read_text()
    assert (package.MODEL / "adapter.safetensors").stat().st_size <= 25e6


@needs_shared
def test_no_test_sentence_is_in_the_corpus_or_the_ratings():
    files = [*SHARED.glob("corpora/*/test.*"), SHARED / "corpora" / "wikipedia.txt"]
    tested = {text_key(line) for file in files for line in file.read_text().splitlines()}
    ours = [pair[side] for pair in package.pairs() for side in ("source", "rewrite")]
    assert not tested & {*map(text_key, [*ours, *(rating.case.source for rating in ratings())])}
