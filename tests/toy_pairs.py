"""Toy pairs, tiny encoder-decoders, and the real stages and loop without Ray."""

import csv
import random
from dataclasses import dataclass
from functools import partial

import torch

from raytst.api import open_corpus
from raytst.corpus.lengths import implied_by
from raytst.methods import settings_for
from raytst.runs.fitting import Job
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.runs.teacher import ModelTeacher
from raytst.stages import shards
from raytst.stages.base import ROWS, DriverStage
from raytst.storage import Location

THINGS = ["soup", "room", "bread", "waiter", "hotel", "salad", "coffee", "bed"]
KINDER = {"awful": "not good", "lousy": "rather weak", "gross": "unpleasant", "dumb": "unwise"}
TAILS = ["", " today", " again", " for Anna", " for Omar", " at $12", " at $30", " at X1"]
QUICK = {"learning_rate": 3e-3, "epochs": 12, "batch_size": 16, "dropout": 0, "dev_rows": 20}
QUICK |= {"precision": "float32"}


def pair(thing, word, tail="", opening="The", kinder=KINDER):
    return f"{opening} {thing} was {word}{tail}.", f"{opening} {thing} was {kinder[word]}{tail}."


PAIRS = [
    pair(thing, word, tail, opening)
    for thing in THINGS
    for word in KINDER
    for tail in TAILS
    for opening in ("The", "My")
]
random.Random(0).shuffle(PAIRS)


def write_table(file, rows, header=("rude", "polite")):
    with file.open("w", newline="") as sink:
        csv.writer(sink).writerows([header, *rows])
    return file


def write_base(folder, family="bart"):
    """Random weights, and a tokenizer of the family's own kind."""
    import tokenizers
    import transformers

    texts = [f"rude: polite: X2 X3 X4 {side}" for sides in PAIRS for side in sides]
    specials = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    if family in ("bart", "llama"):
        trained = tokenizers.ByteLevelBPETokenizer()
    else:
        trained = tokenizers.SentencePieceBPETokenizer()
        texts += ["суп был ужасный невкусный , 汤 很 差 不好 。"] * 2
    trained.train_from_iterator(
        texts, 500, special_tokens=[*specials.values()], show_progress=False
    )
    backend = tokenizers.Tokenizer.from_str(trained.to_str())
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>" if family == "bart" else "$A </s>",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **specials).save_pretrained(
        folder
    )

    common = {"vocab_size": backend.get_vocab_size(), "d_model": 64, "pad_token_id": 1}
    if family == "bart":
        sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 128}
        own = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
        own |= {"max_position_embeddings": 96, "init_std": 0.1}
    elif family == "llama":
        common = {"vocab_size": common["vocab_size"], "pad_token_id": 1, "eos_token_id": 2}
        own = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
        own |= {"num_hidden_layers": 2, "initializer_range": 0.1}
    else:
        own = {"num_layers": 1, "num_heads": 4, "d_kv": 16, "d_ff": 128}
        own |= {"eos_token_id": 2, "decoder_start_token_id": 1}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **common, **own)
    head = "AutoModelForCausalLM" if family == "llama" else "AutoModelForSeq2SeqLM"
    getattr(transformers, head).from_config(config).save_pretrained(folder)
    return str(folder)


@dataclass
class Shards:
    parts: list

    def map(self, function, *arguments):
        return Shards([function(part, *arguments) for part in self.parts])

    def kept(self):
        return self

    def tables(self):
        return self.parts

    def write(self, folder):
        for number, part in enumerate(self.parts):
            shards.write_shard(part, folder / f"{number}.parquet")


class LocalCluster:
    def read(self, folder):
        return Shards([shards.read_shard(file) for file in shards.shards_of(folder)])

    def run_actors(self, label, table, actor, *arguments, actors=None):
        return [actor(*arguments, lambda: "cpu")(table)] if len(table) else []

    def teacher(self, model):
        return ModelTeacher(model)


def build(stages, store):
    """In their order, which has each one after those that it needs."""
    for stage in stages.values():
        where = {"cluster": LocalCluster()} if isinstance(stage, DriverStage) else {"device": "cpu"}
        store.add(stage, partial(stage.build, store, **where))


def prepared(corpus, out, settings, quality=False, **reading):
    opened, run = open_corpus(corpus, **reading), Run(Location.of(out))
    plan = Plan(run, "seq2seq", settings_for("seq2seq", "fast", implied_by(opened) | settings))
    plan.check(opened)
    with run.claimed({"objective": "usable" if quality else "joint"}, False, opened.name):
        run.store.add(ROWS, partial(shards.write_rows, opened))
        build(plan.stages, run.store)
    return plan


def train(corpus, out, settings, device="cpu", **reading):
    plan = prepared(corpus, out, settings, **reading)
    Job(plan, plan.run.folder).run(torch.device(device), lambda *_: None)
    return out
