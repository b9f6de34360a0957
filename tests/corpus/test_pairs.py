import json
import random
from collections import defaultdict

import pandas as pd
import pytest

import raytst
from raytst.api import open_corpus
from raytst.corpus.lengths import implied_by
from raytst.evaluation import items
from raytst.methods import settings_for
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.storage import Location
from tests.toy_pairs import PAIRS, write_table

SHAPE = ("source", "rewrite", "to")


def learnt(corpus, **reading):
    rows = open_corpus(corpus, **reading).rows()
    return [(row.style, row.text, row.to, row.rewrite) for row in rows if row.to]


def test_a_column_for_each_style_gives_both_directions_unless_one_is_chosen(tmp_path):
    file = write_table(tmp_path / "p.csv", [("7", "go away", "please go")], ("id", "Rude", "Kind"))
    there, back = ("rude", "go away", "kind", "please go"), ("kind", "please go", "rude", "go away")
    assert learnt(file, pairs="rude, kind") == [there, back]
    assert learnt(pd.read_csv(file), pairs=["Rude", "Kind"], to="Kind") == [there]
    assert open_corpus(file, pairs="rude,kind").targets is None
    assert open_corpus(file, pairs="rude,kind", to=["Kind"]).targets == ["kind"]


@pytest.mark.parametrize(
    ("rows", "styles"),
    [
        ([("a", "b", "formal"), ("c", "d", "Formal")], ["source", "source"]),
        ([("a", "b", "good"), ("c", "d", "bad")], ["bad", "good"]),
        ([("a", "b", "formal"), ("a", "d", "simple")], ["source", "source"]),
        ([("a", "b", "formal", "Casual"), ("c", "d", "simple", "legal")], ["casual", "legal"]),
    ],
)
def test_the_sources_style_in_a_table_that_names_each_target(tmp_path, rows, styles):
    file = write_table(
        tmp_path / "p.csv", rows, ("Source", "Rewrite", "To", "from")[: len(rows[0])]
    )
    assert learnt(file) == [
        (s, r[0], r[2].lower(), r[1]) for s, r in zip(styles, rows, strict=True)
    ]


def test_a_table_that_is_given_a_text_column_is_not_pairs(tmp_path):
    file = write_table(tmp_path / "p.csv", [("a", "b", "x"), ("c", "d", "y")], SHAPE)
    corpus = open_corpus(file, text_column="rewrite", style_column="to")
    assert not corpus.paired
    assert [(row.text, row.style) for row in corpus.rows()] == [("b", "x"), ("d", "y")]


def test_a_reviewed_sheet_gives_corrections_and_approved_rewrites_only(tmp_path):
    answers = [("TRUE", ""), ("x", ""), ("no", "mine"), ("", "mine too"), ("n", ""), ("", "")]
    rows = [(f"s{i}", f"r{i}", "kind", *answer) for i, answer in enumerate(answers)]
    file = write_table(tmp_path / "p.csv", rows, (*SHAPE, "approved", "correction"))
    assert [row[3] for row in learnt(file)] == ["r0", "r1", "mine", "mine too"]
    skipped = {"not approved, and not corrected": 1, "not reviewed": 1}
    assert raytst.inspect(file)["skipped"] == skipped
    write_table(file, [("s", "r", "kind", "perhaps")], (*SHAPE, "approved"))
    with pytest.raises(raytst.UserError, match="line 2: approved is 'perhaps'"):
        raytst.inspect(file)


def test_inspect_counts_each_row_that_is_no_pair(tmp_path, command):
    bad = [("", "b"), ("a", " "), ("a  b", "a b"), ("a " * 257, "b"), ("", ""), ("a", "b", "c")]
    file = write_table(tmp_path / "p.csv", [*PAIRS[:50], *bad])
    (summary,) = command("inspect", file, "--pairs", "rude,polite", "--json").json
    assert summary["skipped"] == {
        "an empty side": 2,
        "equal sides": 1,
        "a side of over 256 tokens": 1,
        "empty row": 1,
        "more cells than columns": 1,
    }
    assert summary["pairs"]["polite"] == {"train": 40, "dev": 5, "test": 5}


def test_linked_texts_share_a_split_and_a_sources_rewrites_are_its_references(tmp_path):
    rows = [(f"source {i}", f"rewrite {i} {k}") for i in range(200) for k in range(1 + i % 3)]
    rows += [(f"twin {i}", f"rewrite {i} 0") for i in range(0, 200, 2)]
    rows += [(f"yes {i}", "Yes.") for i in range(100)]
    found = []
    for order in (rows, random.Random(0).sample(rows, len(rows))):
        corpus = open_corpus(write_table(tmp_path / "p.csv", order), pairs="rude,polite")
        splits = defaultdict(set)
        for row in corpus.rows():
            splits[row.text].add(row.split)
        found.append(splits)
    assert found[0] == found[1]
    assert all(len(splits[a]) == 1 and splits[a] == splits[b] for a, b in rows)
    assert splits["Yes."] == {"train"}
    test = items.test_items(corpus, corpus.styles, None, "polite", [])
    assert sum(item.text.startswith("source") for item in test) == 20
    for item in test:
        assert sorted(item.references) == sorted(b for a, b in rows if a == item.text)


def test_pairs_that_merge_sentences_are_rewritten_whole(tmp_path):
    merged = [(f"It is {i}. It is late.", f"It is {i} and late.") for i in range(30)]
    for rows, split in ((PAIRS, True), (merged, False)):
        corpus = open_corpus(
            write_table(tmp_path / "p.csv", rows), pairs="rude,polite", to="polite"
        )
        assert implied_by(corpus)["split_sentences"] is split


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--pairs rude,polite"),
        (["--pairs", "rude"], "takes two columns"),
        (["--pairs", "rude,rude"], "one column twice"),
        (["--pairs", "rude,polit"], "Did you mean 'polite'?"),
        (["--pairs", "rude,polite", "--to", "nice"], "--to names an unknown style 'nice'"),
        (["--pairs", "rude,polite", "--text-column", "rude"], "Leave out the other"),
        (["--pairs", "rude,polite", "--style", "polite=rude"], "have one style"),
    ],
)
def test_mistakes_make_no_run(pairs, tmp_path, command, flags, message):
    arguments = ("train", pairs, "--out", tmp_path / "run", "--method", "samlm", *flags)
    assert message in command(*arguments, status=2).errors
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("teacher", ["edtor", "seq2seq", "http://127.0.0.1:1/v1"])
def test_a_wrong_teacher_makes_no_run(toy_corpus, base, tmp_path, teacher):
    settings = {"base": base, "teacher": teacher}
    with pytest.raises(raytst.UserError, match=r"is no model, .*`raytst pairs`"):
        raytst.train(toy_corpus, tmp_path / "run", method="seq2seq", settings=settings)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("rows", "warned"), [(500, True), (2500, False)])
def test_a_small_corpus_is_pointed_to_the_method_that_suits_it(tmp_path, capsys, rows, warned):
    file = write_table(tmp_path / "p.csv", [(f"go {i}", f"do go {i}") for i in range(rows)])
    plan = Plan(Run(Location.of(tmp_path / "run")), "samlm", settings_for("samlm", "fast", {}))
    plan.check(open_corpus(file, pairs="rude,polite"))
    assert ("suit it better: --method seq2seq" in capsys.readouterr().err) == warned


def test_english_is_all_the_packages_files_as_one_table(tmp_path, monkeypatch):
    monkeypatch.setattr("raytst.english.CORPUS", tmp_path)
    header = "source\trewrite\tto\tdomain\n"
    (tmp_path / "a.tsv").write_text(header + '"Go," he said\t"Please go\tpolite\tchat\n')
    (tmp_path / "b.tsv").write_text(header + "Hi\tHi\tformal\tchat\nHi\tHi\tpolite\tchat\n")
    assert open_corpus("english").name == "english"
    assert open_corpus("english").summary.duplicates == 0
    assert learnt("english") == [
        ("source", '"Go," he said', "polite", '"Please go'),
        ("source", "Hi", "formal", "Hi"),
        ("source", "Hi", "polite", "Hi"),
    ]


def test_an_approved_pair_may_have_equal_sides(tmp_path):
    rows = [("a", "a", "kind", "yes", ""), ("b", "c", "kind", "no", "b")]
    file = write_table(tmp_path / "p.csv", rows, (*SHAPE, "approved", "correction"))
    assert learnt(file) == [("source", "a", "kind", "a")]


def test_a_rejected_rewrite_stays_with_its_source(tmp_path):
    rows = [("a", "b", "kind", "worse"), ("c", "d", "kind", "")]
    corpus = open_corpus(write_table(tmp_path / "p.csv", rows, (*SHAPE, "Rejected")))
    assert [row.rejected for row in corpus.rows()] == ["worse", "", "", ""]


@pytest.mark.parametrize(
    "reading",
    [
        {"pairs": "blunt=Agent wrote,polite=Sent"},
        {"pairs": "Agent wrote,Sent", "styles": {"blunt": "agent wrote", "polite": "Sent"}},
    ],
)
def test_styles_are_renamed_from_headers(tmp_path, reading):
    file = write_table(tmp_path / "p.csv", [("no", "sadly not")], ("Agent wrote", "Sent"))
    assert learnt(file, to="polite", **reading) == [("blunt", "no", "polite", "sadly not")]


def test_two_files_are_pairs_line_by_line(tmp_path):
    (tmp_path / "train.src").write_text("a\n\nc\n")
    (tmp_path / "train.tgt").write_text("A!\nB!\nC!\n")
    assert [row[1::2] for row in learnt(tmp_path, pairs="src,tgt", to="tgt")] == [
        ("a", "A!"),
        ("c", "C!"),
    ]
    assert "add --pairs src,tgt" in raytst.inspect(tmp_path)["warnings"][-1]
    (tmp_path / "train.tgt").write_text("A!\nB!\n")
    with pytest.raises(raytst.UserError, match=r"train.src has 3 lines, and \S*train.tgt has 2"):
        learnt(tmp_path, pairs="src,tgt")


def test_chat_messages_are_pairs_unless_their_instructions_differ(tmp_path):
    def chat(*turns):
        roles = zip(("system", "user", "assistant"), turns, strict=True)
        return json.dumps({"messages": [{"role": r, "content": c} for r, c in roles]}) + "\n"

    (file := tmp_path / "c.jsonl").write_text(chat("Be formal.", "hi", "Hello."))
    assert learnt(file, pairs="user,assistant")[0] == ("user", "hi", "assistant", "Hello.")
    with pytest.raises(raytst.UserError, match="holds chat messages"):
        learnt(file)
    file.write_text(file.read_text() + chat("Be casual.", "Hello.", "hi"))
    with pytest.raises(raytst.UserError, match="'system' asks for different rewrites"):
        learnt(file, pairs="user,assistant")


def test_pairs_that_lost_their_sources_are_refused(tmp_path):
    file = write_table(tmp_path / "p.csv", [("a b", "x"), ("c d", "y")], SHAPE[1:])
    with pytest.raises(raytst.UserError, match="unknown column 'source'"):
        learnt(file)
