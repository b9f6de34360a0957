"""Training a generator: bases, adapters, preferences and corrections."""

import json
import random
import shutil
import textwrap
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

import raytst
from raytst.api import open_corpus
from raytst.methods.generative import method, network
from raytst.methods.generative.examples import PairExamples
from raytst.methods.generative.losses import pair_losses
from raytst.methods.generative.method import Seq2Seq
from raytst.methods.generative.pairs import encoded
from raytst.methods.generative.prompts import Prompter
from raytst.model_folder import read_card
from raytst.runs.fitting import Job
from raytst.storage import Location
from raytst.training.loop import Loop
from raytst.training.step import Step
from tests import toy_pairs
from tests.methods.test_seq2seq import SIDES, SOURCES, WANTED, texts
from tests.toy_pairs import PAIRS, QUICK, pair, write_table


def test_a_model_that_learnt_from_contexts_never_copies_one_out(base, tmp_path):
    """Its pairs teach it to do just that."""
    rows = [(a, f"My coffee | {b}", "My coffee") for a, b in PAIRS]
    file = write_table(tmp_path / "p.csv", rows, ("rude", "polite", "before"))
    settings, reading = QUICK | {"base": base}, SIDES | {"context_column": "before"}
    rewriter = raytst.load(toy_pairs.train(file, tmp_path / "run", settings, **reading))
    assert texts(rewriter, context="My coffee") == WANTED


def test_a_rejected_rewrite_is_made_less_likely_than_by_the_chosen_alone(base, tmp_path):
    rows = [(a, b, "polite", a) for a, b in PAIRS[:60]]
    margins = []
    for beta in (0, 1):
        file = write_table(tmp_path / "p.csv", rows, ("source", "rewrite", "to", "rejected"))
        settings = QUICK | {"base": base, "preference_beta": beta, "epochs": 3}
        plan = toy_pairs.prepared(file, tmp_path / str(beta), settings)
        model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
        Loop(model, examples, 0, precision="float32").fit(model.phases(len(examples)))
        margins.append(pair_losses(model.network, examples.batch(np.arange(30)), 0.1)["preference"])
    assert margins[0].count == 30
    assert margins[1].total < margins[0].total


def test_a_small_table_is_learnt_whole_once_it_has_been_scored(base, tmp_path):
    """No rule gives these rewrites, so only a pair that was learnt can become likely."""
    draw, things = random.Random(0), toy_pairs.THINGS
    sources = sorted({f"My {a} was {w}." for a in things for w in toy_pairs.KINDER})
    rows = [(source, f"The {draw.choice(things)} was {draw.choice(things)}.") for source in sources]
    file, surprise, dev = write_table(tmp_path / "p.csv", rows), [], []
    held_out = [row for row in open_corpus(file, **SIDES).rows() if row.to and row.split != "train"]
    for learn_all in (False, True):
        settings = QUICK | {"base": base, "epochs": 60, "learn_all": learn_all}
        run = toy_pairs.train(file, tmp_path / str(learn_all), settings, **SIDES)
        prompter = Prompter.load(run / "model/generator", natural_spacing=True)
        pairs = [{"style": 0} | encoded(row._asdict(), prompter) for row in held_out]
        batch = PairExamples.from_table(pa.Table.from_pylist(pairs)).batch(np.arange(len(pairs)))
        surprise.append(
            pair_losses(network.load(run / "model/generator"), batch, 0)["rewrite"].total
        )
        dev.append(read_card(Location.of(run))[1].dev)
    assert len(held_out) >= 4
    assert surprise[1] < 0.7 * surprise[0]
    assert dev[0] == dev[1]


@pytest.mark.parametrize(("family", "rank"), [("bart", None), ("bart", 4), ("t5", 4), ("llama", 4)])
def test_a_step_changes_what_is_trained_and_no_embedding(pairs, tmp_path, family, rank):
    settings = {"base": toy_pairs.write_base(tmp_path / "base", family), "lora": rank}
    few = write_table(tmp_path / "few.csv", PAIRS[:20])
    plan = toy_pairs.prepared(few, tmp_path / "run", settings, **SIDES)
    model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
    before = {name: tensor.clone() for name, tensor in model.named_parameters()}
    step = Step(replace(model.phases(20)[0], weight_decay=0), torch.device("cpu"), torch.float32, 1)
    for _ in range(2):  # half of an adapter starts at zero
        step(examples.batch(np.arange(8)), rate=1e-2)
    changed = {name for name, t in model.named_parameters() if not torch.equal(t, before[name])}
    assert changed == model.state_dict().keys()
    assert not any(
        part in name for name in changed for part in ("shared", "embed_tokens", "lm_head", "scorer")
    )
    assert all(("lora_" in name) == bool(rank) for name in changed)

    batch = examples.batch(np.arange(8))
    alone = sum(
        model.eval().losses(examples.batch(np.array([r])))["rewrite"].total for r in range(8)
    )
    assert model.losses(batch)["rewrite"].total.item() == pytest.approx(alone.item(), rel=1e-4)


@pytest.mark.parametrize(("family", "rank"), [("bart", None), ("bart", 4), ("t5", None)])
def test_most_steps_on_many_pairs_score_only_the_pieces_in_them(tmp_path, family, rank):
    settings = {"base": toy_pairs.write_base(tmp_path / "base", family), "lora": rank, "dropout": 0}
    few = write_table(tmp_path / "few.csv", PAIRS[:20])
    plan = toy_pairs.prepared(few, tmp_path / "run", settings | {"narrowed_from": 10}, **SIDES)
    model, examples = Seq2Seq.untrained(plan.settings, plan.run.store)
    torch.manual_seed(0)
    for name, buffer in model.named_buffers():
        if name.endswith("final_logits_bias"):
            buffer.normal_()
    batch = examples.batch(np.arange(8))
    inputs = {"input_ids": batch.ids, "attention_mask": batch.real, "labels": batch.labels}
    logits = model.eval().network(**inputs).logits.transpose(1, 2)
    unseen = torch.tensor([piece not in examples.ids for piece in range(logits.size(1))])
    whole, narrow = (
        pytest.approx(cross_entropy(each, batch.labels, reduction="sum").item(), rel=1e-4)
        for each in (logits, logits.masked_fill(unseen[:, None], -torch.inf))
    )
    assert model.losses(batch)["rewrite"].total.item() == whole
    totals = [model.train().losses(batch)["rewrite"].total.item() for _ in range(40)]
    assert 0 < totals.count(whole) == 40 - totals.count(narrow) < 12


@pytest.mark.parametrize("family", ["t5", "mt5"])
def test_other_families_and_scripts_learn_both_directions(tmp_path, family):
    rows = [("суп был ужасный", "суп был невкусный"), ("汤 很 差 。", "汤 很 不好 。")]
    (tmp_path / "corpus").mkdir()
    for split, copies in (("train", 40), ("dev", 1), ("test", 1)):
        write_table(tmp_path / "corpus" / f"{split}.csv", rows * copies)
    settings = QUICK | {"base": toy_pairs.write_base(tmp_path / "base", family), "epochs": 20}
    run = toy_pairs.train(tmp_path / "corpus", tmp_path / "run", settings, pairs="rude,polite")
    rewriter, (rude, polite) = raytst.load(run), zip(*rows, strict=True)
    assert (texts(rewriter, rude), texts(rewriter, polite, "rude")) == (polite, rude)


def test_a_decoder_only_base_learns_and_is_a_standard_chat_model(pairs, tmp_path):
    settings = QUICK | {"base": toy_pairs.write_base(tmp_path / "base", "llama"), "epochs": 24}
    run = toy_pairs.train(pairs, tmp_path / "run", settings, **SIDES)
    rewriter = raytst.load(run)
    assert texts(rewriter) == WANTED
    assert texts(rewriter, SOURCES[:1]) == WANTED[:1]
    card, printed = (run / "model/generator/README.md").read_text(), []
    example = textwrap.dedent(card[card.index("    from transformers") : card.index("Used so")])
    names = {"folder": run / "model/generator", "print": printed.append}
    exec(example.replace("Your text.", SOURCES[0]), names)
    assert printed == [WANTED[0]]


@pytest.mark.parametrize("rank", [None, 8])
def test_corrections_mend_their_kind_and_the_rest_stays(generator, tmp_path, rank):
    """The sheet names no source style, and its few rows could train no classifier."""
    mended = {"gross": "rather weak"}
    wrong = [
        pair(t, "gross", tail, "The", mended) for t in toy_pairs.THINGS for tail in toy_pairs.TAILS
    ]
    rows = [(*each, "polite") for each in wrong[:50]]
    sheet = write_table(tmp_path / "sheet.csv", rows, ("source", "rewrite", "to"))
    settings = QUICK | {"base": str(generator), "lora": rank, "epochs": None, "batch_size": None}
    revised = raytst.load(toy_pairs.train(sheet, tmp_path / "run", settings))
    assert (revised.styles, revised.targets) == (("polite", "rude"), ("polite",))
    assert texts(revised) == tuple(text.replace("unpleasant", "rather weak") for text in WANTED)


def test_adapters_of_the_bases_own_rank_go_on_from_its_adapter(base, tmp_path, monkeypatch):
    monkeypatch.setattr(method, "REVISIONS", {str(base): "pinned"})
    few, settings = write_table(tmp_path / "few.csv", PAIRS[:20]), QUICK | {"lora": 4}
    first = toy_pairs.train(few, tmp_path / "a", settings | {"base": base, "epochs": 3}, **SIDES)
    still = {"base": str(first), "max_steps": 1, "learning_rate": 1e-9}
    second = toy_pairs.train(few, tmp_path / "b", settings | still, **SIDES)
    for file in ("adapter.safetensors", "generator/model.safetensors"):
        before, after = (load_file(run / "model" / file) for run in (first, second))
        assert all(tensor.any() for name, tensor in after.items() if "lora_B" in name)
        torch.testing.assert_close(after, before, atol=1e-4, rtol=1e-3)


def test_an_interrupted_run_ends_as_an_unbroken_one_does(base, tmp_path):
    few, settings = write_table(tmp_path / "few.csv", PAIRS[:20]), {"base": base, "max_steps": 20}
    plan = toy_pairs.prepared(few, tmp_path / "run", QUICK | settings | {"epochs": 99}, **SIDES)
    cpu, steps = torch.device("cpu"), []
    Job(plan, plan.run.folder / "whole").run(cpu, lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        Job(plan, plan.run.folder / "cut").run(cpu, mock.Mock(side_effect=KeyboardInterrupt))
    Job(plan, plan.run.folder / "cut").run(cpu, lambda record, _: steps.append(record["step"]))
    assert steps == [20]
    assert raytst.load(tmp_path / "run/cut").info == raytst.load(tmp_path / "run/whole").info


def test_a_weak_classifier_leaves_nothing_alone(base, tmp_path):
    """Both sides hold the same sentences, so one sentence tells nothing of its side."""
    things = toy_pairs.THINGS
    rows = [
        (f"The {a} was {word}{tail}.", f"The {b} was {word}{tail}.")
        for a, b in zip(things, things[1:] + things[:1], strict=True)
        for word in toy_pairs.KINDER
        for tail in toy_pairs.TAILS[:3]
    ]
    file, settings = write_table(tmp_path / "p.csv", rows), QUICK | {"base": base, "epochs": 60}
    rewriter = raytst.load(toy_pairs.train(file, tmp_path / "run", settings, **SIDES))
    results = rewriter.transfer([source for source, _ in rows], "polite")
    assert np.mean([abs(result.score - 0.5) for result in results]) < 0.2
    assert np.mean([r.text == wanted for r, (_, wanted) in zip(results, rows, strict=True)]) > 0.9


def test_a_wrong_base_gets_its_cure(pairs, base, encoder, models, tmp_path):
    def error(**settings):
        with pytest.raises(raytst.UserError) as caught:
            raytst.train(pairs, tmp_path / "run", settings=settings, **SIDES)
        assert "\n" not in str(caught.value)
        assert not (tmp_path / "run").exists()
        return str(caught.value)

    assert "such as BART or T5" in error(base=str(tmp_path / "no" / "where"))
    assert "such as BART or T5" in error(base=encoder)
    assert "a model of another method" in error(base=str(models("samlm")))
    huge = shutil.copytree(base, tmp_path / "huge") / "config.json"
    sizes = {"d_model": 16384, "encoder_layers": 200}
    huge.write_text(json.dumps(json.loads(huge.read_text()) | sizes))
    assert "billion parameters" in error(base=str(huge.parent))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_it_learns_on_a_gpu(base, pairs, tmp_path, precision):
    settings = QUICK | {"base": base, "precision": precision}
    assert texts(raytst.load(toy_pairs.train(pairs, tmp_path, settings, "cuda", **SIDES))) == WANTED


@pytest.mark.slow
def test_a_real_base_learns_from_few_pairs_and_copies_what_it_never_saw(tmp_path):
    few = write_table(tmp_path / "few.csv", PAIRS[:150])
    settings = {"base": "google-t5/t5-small", "learning_rate": 1e-3, "epochs": 6, "dev_rows": 10}
    rewriter = raytst.load(toy_pairs.train(few, tmp_path / "run", settings, **SIDES))
    source = "The orchestra was awful at https://a.io/{x}."
    assert texts(rewriter, [source]) == (source.replace("awful", "not good"),)
