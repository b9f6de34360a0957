"""A model folder is made to be shared, so it must not give away the rows that it learnt from."""

import re
from functools import partial

import pytest
import safetensors.torch
import torch

from raytst.api import open_corpus
from raytst.errors import UserError
from raytst.methods import settings_for
from raytst.model_folder import load_model
from raytst.networks.tokenizer import bare_tokenizer
from raytst.runs.fitting import Job
from raytst.runs.folder import Run
from raytst.runs.plan import Plan
from raytst.stages import shards
from raytst.stages.base import ROWS, DriverStage
from raytst.storage import Location
from raytst.text.tokens import words
from raytst.text.vocabulary import UNKNOWN
from tests import toy_pairs, toys

# All of its words are common, so only their order is secret.
SENTENCE = "Room soup the the waiter was bread was soup room"
SECRETS = ["Quillfeather", "Zabriskie", "Oyelaran", "Thistlewood", "Vandersloot", "555-0142-7789"]
PLANTED = [
    "The waiter Quillfeather was {} on 555-0142-7789.",
    " ".join(f"The {thing} of Zabriskie was {{0}}." for thing in toy_pairs.THINGS),
    *["The room of Oyelaran was {}."] * 8,
    *(f"The {thing} of Thistlewood was {{}}." for thing in toy_pairs.THINGS[:2]),
    *(f"The {thing} of Vandersloot was {{}}." for thing in toy_pairs.THINGS[:3]),
    f"{SENTENCE} {{}}.",
    f"{SENTENCE}. The bread was {{}}.",
    " ".join([f"{SENTENCE} {{0}}."] * 6),
    *(f"The {thing} in Lisbon was {{}}." for thing in toy_pairs.THINGS[:5]),
]
BRIEF = {"max_steps": 3, "dev_rows": 2, "max_tokens": 16}
SMALL_HELPERS = {"classifier_epochs": 1, "steer_marker": False}


class Shards(toy_pairs.Shards):
    def map(self, function, *arguments):
        return Shards(super().map(function, *arguments).parts)

    def feed(self, actor, *arguments):
        for part in filter(len, self.parts):
            actor(*arguments, lambda: "cpu")(part)


class Cluster(toy_pairs.LocalCluster):
    """Its shards are tiny, so that duplicates and the sides of a pair lie in different ones."""

    def read(self, folder):
        table = shards.read_all(folder)
        return Shards([table.slice(start, 7) for start in range(0, len(table), 7)])


def write_pairs(folder):
    planted = [(text.format("awful"), text.format("not good")) for text in PLANTED]
    folder.mkdir()
    toy_pairs.write_table(folder / "train.csv", [*planted, *toy_pairs.PAIRS[:150]])
    toy_pairs.write_table(folder / "dev.csv", toy_pairs.PAIRS[150:160])
    toy_pairs.write_table(folder / "test.csv", toy_pairs.PAIRS[160:170])
    return folder


def trained(method, corpus, out, settings):
    """Models in one folder share a run, and so the stages that they have in common."""
    run, opened = Run(Location.of(out.parent / "run")), open_corpus(corpus, pairs="rude,polite")
    plan = Plan(run, method, settings_for(method, "fast", settings | BRIEF))
    with run.claimed({"objective": "joint"}, True, opened.name):
        run.store.add(ROWS, partial(shards.write_rows, opened))
        for stage in plan.stages.values():
            where = {"cluster": Cluster()} if isinstance(stage, DriverStage) else {"device": "cpu"}
            run.store.add(stage, partial(stage.build, run.store, **where))
    Job(plan, Location.of(out)).run(torch.device("cpu"), lambda *_: None)
    return out / "model"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("secrets") / "corpus")


@pytest.fixture(scope="module")
def model_of(corpus, base, encoder, tmp_path_factory):
    root = tmp_path_factory.mktemp("private")
    forms = {method: (method, toys.SMALL[method] | SMALL_HELPERS) for method in toys.WORD_METHODS}
    forms["encoder"] = "editor", forms["editor"][1] | {"encoder": encoder}
    forms["every word"] = "editor", forms["editor"][1] | {"min_rows": 1, "min_count": 1}
    forms["seq2seq"] = "seq2seq", {"base": base, "precision": "float32"}

    def folder(name):
        if not (root / name).exists():
            trained(forms[name][0], corpus, root / name, forms[name][1])
        return root / name / "model"

    return folder


def files_of(model):
    return [file for file in model.rglob("*") if file.is_file()]


def secrets_in(model):
    contents = [file.read_bytes().lower() for file in files_of(model)]
    return {s for s in [*SECRETS, SENTENCE] for each in contents if s.lower().encode() in each}


def numbers_in(file):
    """All its whole numbers in order, as text with a space on both sides of each."""
    if file.suffix == ".safetensors":
        flat = [tensor.flatten().double() for tensor in safetensors.torch.load_file(file).values()]
        found = [str(int(n)) for each in flat for n in each[each == each.round()].tolist()]
    else:
        found = re.findall(r"\d+", file.read_text("utf-8"))
    return f" {' '.join(found)} "


def encodings(model, text):
    """Its ids in each vocabulary that the folder has."""
    if (model / "generator").exists():
        tokenizer = bare_tokenizer((model / "generator" / "tokenizer.json").read_text("utf-8"))
        yield tokenizer.encode(f" {text}", add_special_tokens=False).ids
        yield load_model(Location.of(model))[0].scorer.vocabulary.encode_text(text)
    else:
        yield load_model(Location.of(model))[0].vocabulary.encode_text(text)


@pytest.mark.parametrize("name", [*toys.WORD_METHODS, "encoder", "seq2seq"])
def test_no_file_holds_a_rare_word_or_a_sentence_as_text_or_ids(model_of, name):
    model = model_of(name)
    assert not secrets_in(model)
    assert any(b'"lisbon"' in file.read_bytes() for file in files_of(model))  # five rows have it
    numbers = [numbers_in(file) for file in files_of(model)]
    for text in (SENTENCE, PLANTED[0].format("awful"), toy_pairs.PAIRS[0][0]):
        for ids in encodings(model, text):
            assert not any(f" {' '.join(map(str, ids))} " in each for each in numbers)


def test_with_min_rows_1_the_vocabulary_has_every_word(model_of):
    assert secrets_in(model_of("every word")) == {s for s in SECRETS if s.isalpha()}


@pytest.mark.parametrize(("name", "leaks"), [("editor", False), ("every word", True)])
def test_the_n_gram_weights_do_not_spell_out_a_rare_sentence(model_of, name, leaks):
    model = load_model(Location.of(model_of(name)))[0]

    def triples_have_weights(text):
        ids = model.vocabulary.encode(words(text))
        assert UNKNOWN not in ids
        triples = model.ngram_classifier.features(torch.tensor([ids]))[2, 0, 2:]
        return model.ngram_classifier.weights[triples].any(1)

    assert triples_have_weights("The soup was awful").all()
    # A triple can share its weight with a common one, by a collision of their hashes.
    assert (triples_have_weights(SENTENCE).float().mean() > 0.5) == leaks


def test_a_corpus_without_common_words_is_refused_with_the_cure(tmp_path):
    pairs = [(f"{thing}", f"{thing}s") for thing in [*toy_pairs.THINGS, *toy_pairs.KINDER]]
    table = toy_pairs.write_table(tmp_path / "pairs.csv", pairs)
    with pytest.raises(UserError, match=r"in 5 different training rows.*min_rows=1"):
        trained("samlm", table, tmp_path / "samlm", SMALL_HELPERS)
