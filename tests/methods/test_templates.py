"""The further candidates of SA-MLM and RACoLN."""

from dataclasses import replace

import pytest
import torch

from raytst.methods.word.templates import Fill, best_fills, read_fills, templates
from raytst.networks.batch import Batch
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Engine
from raytst.text.edits import apply_splices
from raytst.text.tokens import words
from raytst.text.vocabulary import MASK
from tests import toys
from tests.quality.rule import Rule

FORMS = [
    ("samlm", {}),
    ("samlm", {"variant": "generational"}),
    ("samlm", {"variant": "ensemble"}),
    ("racoln", {}),
    ("racoln", {"pointer": False, "noise": 0.0}),
]
BAD = "the waiter was really rude ."


def with_style_in_masks(rows, styles=None):
    batch = Batch.of(rows, styles)
    return replace(batch, style_mask=0.9 * (batch.ids == MASK))


def test_templates_by_hand():
    assert templates([], []) == []
    alone = [{3: 1}, {3: 0}, {3: 2}]
    assert templates([3], [0, 3]) == alone
    assert templates([3, 2], [2, 3]) == [
        *alone,
        *({2: 0, 3: 1}, {2: 1, 3: 1}, {2: 1, 3: 0}, {2: 1, 3: 2}, {2: 2, 3: 1}),
    ]


def test_splices_make_the_words_that_were_filled_in_after_a_context():
    encode = toys.VOCABULARY.encode
    source = encode(words(f"soup . {BAD}"))
    fill = Fill.of(0, source, {2: 1, 4: 0, 5: 2, 6: 1})
    for word in encode(["the", "very", "very", "friendly"]):
        fill = fill.then(word, -1.0)
    splices = fill.splices(source, 2, toys.VOCABULARY)
    assert apply_splices(words(BAD), splices) == words("the waiter very very friendly .")
    assert ([splice.start for splice in splices], fill.log_probability) == ([2, 3, 4], -4)


def test_each_mask_has_the_attention_of_the_word_that_it_stands_for():
    batch = replace(Batch.of([[6], [7, 8, 9]]), style_mask=torch.tensor([[1.0, 0, 0], [2, 3, 4]]))
    fills = [Fill.of(1, [7, 8, 9], {0: 0, 1: 2}), Fill.of(0, [6], {0: 1})]
    assert read_fills(fills, batch, lambda part: part.style_mask) == [[3, 3, 4], [1, 0, 0]]


def test_the_beam_finds_a_likelier_fill_than_the_greedy_one():
    def next_word(batch):
        after = {MASK: {6: 0.6, 7: 0.4}, 6: {8: 0.5, 9: 0.5}, 7: {8: 1.0}}
        rows = [after[first] for first in batch.ids[:, 0].tolist()]
        return torch.tensor([[row.get(word, 0) for word in range(10)] for row in rows]).log()

    ((best, other),) = best_fills([Fill.of(0, [9], {0: 2})], with_style_in_masks([[9]]), next_word)
    assert (best.ids, other.ids[0]) == ([7, 8], 6)
    assert torch.tensor(best.log_probability).exp() == pytest.approx(0.4)


@pytest.mark.parametrize(("method", "changes"), FORMS, ids=str)
def test_a_judge_can_have_a_rewrite_of_another_length(method, changes):
    model = toys.trained(method, **changes)
    for length in (5, 7):
        rule = Rule(lambda text, length=length: 1.0 if len(words(text)) == length else 0.1)
        (rewrite,) = Rewriter(Engine.of(model, rule)).transfer(
            BAD, "positive", quality=True, keep="the waiter"
        )
        assert (len(words(rewrite.text)), rewrite.status) == (length, "rewritten")
        assert all(case.rewrite.startswith("the waiter ") for case in rule.seen)


@pytest.mark.parametrize(("method", "changes"), FORMS[:4], ids=str)
def test_a_mask_is_filled_in_the_target_style_whatever_else_is_in_the_batch(method, changes):
    model = toys.trained(method, **changes).for_inference()
    rows = [[*toys.VOCABULARY.encode(words("the waiter was")), MASK], [MASK] * 9]
    rows[0] += toys.VOCABULARY.encode(["."])
    for target, style in enumerate(toys.STYLES):
        (alone,) = model.first_mask_logits(with_style_in_masks(rows[:1], [target]))
        together = model.first_mask_logits(with_style_in_masks(rows[::-1], [1 - target, target]))[1]
        torch.testing.assert_close(together.softmax(-1), alone.softmax(-1), atol=1e-3, rtol=0)
        assert {*toys.VOCABULARY.decode([int(alone.argmax())])} & toys.words_only_of(style)


def test_candidates_are_judged_only_until_one_is_good_enough():
    model = toys.trained("samlm")
    (plain,) = Rewriter(model).transfer(BAD, "positive")
    pleased, never = Rule(lambda text: 0.1 if text == plain.text else 1.0), Rule(lambda text: 0.1)
    for rule in (pleased, never):
        Rewriter(Engine.of(model, rule)).transfer(BAD, "positive", quality=True)
    assert len(pleased.seen) == 1 + 8
    assert 1 + 16 < len(never.seen) == len({*never.seen}) <= 1 + 24


@pytest.mark.parametrize("stop", [".", "!", "!!", "..."])
def test_no_candidate_loses_the_stop_before_the_next_sentence(stop):
    rule = Rule(lambda text: 0.1)
    rewriter = Rewriter(Engine.of(toys.trained("samlm"), rule))
    rewriter.transfer(f"Really rude{stop}", "positive", quality=True)
    assert len(rule.seen) > 8
    assert all(case.rewrite.endswith(stop) for case in rule.seen)


def test_alternatives_include_synonyms():
    rule = Rule(lambda text: float(words(text)[:-2] == words(BAD)[:-2]))
    rewriter = Rewriter(Engine.of(toys.trained("samlm"), rule))
    (best,) = rewriter.transfer(BAD, "positive", quality=True, n_best=4)
    assert len(best.alternatives) == 3


def test_a_single_word_is_never_rewritten_to_nothing():
    rule = Rule(lambda text: 0.1)
    Rewriter(Engine.of(toys.trained("samlm"), rule)).transfer("rude", "positive", quality=True)
    assert len(rule.seen) > 1
    assert all(case.rewrite.strip() for case in rule.seen)
