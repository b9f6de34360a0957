"""The commands that rebuild what the package ships, at a tiny size, and going on from `english`."""

import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import raytst
from raytst import english
from raytst.cluster.pipeline import train_judge
from raytst.networks import hub
from raytst.quality.judge import LearntJudge
from raytst.quality.ratings import ratings
from raytst.quality.shipped import BASE, merge
from raytst.runs.shipping import ship_english
from raytst.storage import Location, cache_folder
from tests import toy_pairs, toys

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("private_ray")]
SOURCE, WANTED = toy_pairs.pair("soup", "awful", " today")


@pytest.mark.usefixtures("with_judge")
def test_two_runs_of_the_english_corpus_ship_as_one_adapter(base, tmp_path, monkeypatch):
    (tmp_path / "corpus").mkdir()
    lines = ["source\trewrite\tto\tdomain", *(f"{a}\t{b}\tpolite\ttoy" for a, b in toy_pairs.PAIRS)]
    (tmp_path / "corpus" / "polite.tsv").write_text("\n".join(lines))
    monkeypatch.setattr(english, "CORPUS", tmp_path / "corpus")
    pinned = shutil.copytree(base, cache_folder() / "models" / "google" / "flan-t5-base")
    assert hub.folder_of("google/flan-t5-base") == str(pinned)
    settings = toy_pairs.QUICK | {"base": "google/flan-t5-base", "lora": 16, "epochs": 2}
    first = raytst.train("english", tmp_path / "first", settings=settings, quality=False)
    settings |= {"base": str(first), "max_steps": 2}  # too few to learn it all again
    run = raytst.train("english", tmp_path / "run", settings=settings, quality=False)

    ship_english(Location.of(run), Location.of(tmp_path / "shipped"))
    names = {file.name for file in (tmp_path / "shipped").iterdir()}
    assert names == {"model.json", "adapter.safetensors", "coverage.json"}
    whole, shipped = (raytst.load(model)._engine for model in (run, tmp_path / "shipped"))
    prompt = [whole.model.prompter.prompt_ids("polite", SOURCE)]
    ours, theirs = (engine.model.search(prompt, 1, 30)[0][0] for engine in (whole, shipped))
    assert ours.ids == theirs.ids
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=0.05)
    assert (shipped.targets, shipped.info["quality"]) == (("polite",), True)
    shutil.rmtree(pinned)


def write_tiny_deberta(folder):
    trained = tokenizers.SentencePieceBPETokenizer()
    texts = [pair["source"].lower() for pair in english.pairs()[::10]]
    trained.train_from_iterator(texts, 2000, special_tokens=["<pad>", "<s>", "</s>", "<unk>"])
    backend = tokenizers.Tokenizer.from_str(trained.to_str())
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    config = transformers.DebertaV2Config(
        **{
            "vocab_size": 2000,
            "hidden_size": 16,
            "intermediate_size": 16,
            "pooler_hidden_size": 16,
        },
        **{"num_hidden_layers": 1, "num_attention_heads": 2, "relative_attention": True},
        **{"position_biased_input": False, "share_att_key": True, "norm_rel_ebd": "layer_norm"},
    )
    torch.manual_seed(0)
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(folder)
    backend.save(str(folder / "tokenizer.json"))
    return folder


def test_a_judge_is_trained_on_the_ratings_and_merged(tmp_path, monkeypatch):
    base = write_tiny_deberta(tmp_path / "judges" / BASE)
    monkeypatch.setenv("RAYTST_JUDGES", str(tmp_path / "judges"))
    adapter = train_judge(Location.of(tmp_path / "run"), epochs=0.3)
    adapter = train_judge(Location.of(tmp_path / "on"), epochs=0, start=adapter)  # for one step
    merge(base, tmp_path / adapter.uri, tmp_path / "judge")
    # A network this small learns only how often each answer is yes. Untrained, it gives a half.
    held_out = [rating for rating in ratings() if rating.split == "dev"][::8]
    judge = LearntJudge.load(Location.of(tmp_path / "judge"))
    chances = judge.read([rating.case for rating in held_out]).chances[:, :3]
    rated = np.mean([rating.labels[:3] for rating in held_out], 0)
    assert chances.mean(0) == pytest.approx(rated, abs=0.1)
    assert rated.max() > 0.75


@pytest.mark.usefixtures("with_judge")
def test_labels_alone_train_by_the_default_recipe_and_again_with_the_student(tmp_path, command):
    rows = [(row.text, row.style) for row in toys.ROWS[:120]]
    corpus = toy_pairs.write_table(tmp_path / "reviews.csv", rows, ("text", "style"))
    small = ["--set", "teacher_rows=24", "--set", "dev_rows=8", "--set", "max_steps=2"]
    first = command("train", corpus, "--out", tmp_path / "first", *small)
    assert "going on from english, on pairs by the teacher english" in first.errors
    assert first.splitlines()[-1].startswith("An estimated")
    student = [part for key in ("base", "teacher") for part in ("--set", f"{key}={tmp_path}/first")]
    command("train", corpus, "--out", tmp_path / "second", *small, *student, "--set", "lora=4")

    rewriter = raytst.load(tmp_path / "second")
    assert rewriter.styles == ("negative", "positive")
    assert rewriter.transfer("The waiter was rude.", "positive")[0].status == "rewritten"
    assert len((tmp_path / "second" / "pairs.csv").read_text().splitlines()) > 12
