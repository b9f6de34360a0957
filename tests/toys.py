"""A small corpus and small models, made without Ray."""

import string
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from raytst.corpus.demo import demo_rows
from raytst.corpus.splits import text_key
from raytst.methods import METHODS, settings_for
from raytst.networks.pretrained import fetch_encoder
from raytst.text.tokens import words
from raytst.text.vocabulary import Vocabulary
from raytst.training.classifier import train_classifier
from raytst.training.examples import Examples
from raytst.training.loop import Loop

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the reference data")

STYLES = ("negative", "positive")
ROWS = list(demo_rows(1700))
TRAIN, DEV, TEST = ROWS[:1500], ROWS[1500:1600], ROWS[1600:]
VOCABULARY = Vocabulary.from_counts(Counter(word for row in TRAIN for word in words(row.text)))

_COMMON = {"classifier_width": 24, "batch_size": 64, "dropout": 0, "dev_rows": 50}
SMALL = {
    "samlm": _COMMON | {"width": 48, "feedforward": 96, "epochs": 8, "learning_rate": 6e-3},
    "racoln": _COMMON
    | {"embedding": 32, "content_width": 32, "style_width": 16, "learning_rate": 6e-3}
    | {"warmup_epochs": 8, "epochs": 1.5},
    "editor": _COMMON | {"embedding": 32, "width": 48, "epochs": 8, "learning_rate": 1e-2},
}
WORD_METHODS = tuple(SMALL)


def words_only_of(style):
    own = {word for row in TRAIN if row.style == style for word in words(row.text)}
    return own - {word for row in TRAIN if row.style != style for word in words(row.text)}


def examples(rows):
    ids = [VOCABULARY.encode(words(row.text)) for row in rows]
    keys = np.array([text_key(row.text) for row in rows], np.uint64)
    return replace(Examples.of(ids, [STYLES.index(row.style) for row in rows]), text_keys=keys)


@cache
def helper(spec):
    return train_classifier(spec, len(VOCABULARY), examples(TRAIN), examples(DEV))[0]


def untrained(method, preset="fast", styles=STYLES, **changes):
    values = (SMALL[method] if preset == "fast" else {}) | changes
    torch.manual_seed(0)
    settings = settings_for(method, preset, values)
    model = METHODS[method](settings, VOCABULARY, styles)
    if styles == STYLES:
        model.begin(examples(TRAIN))
    if "encoder" in changes:
        with tempfile.TemporaryDirectory() as folder:
            fetch_encoder(changes["encoder"], Path(folder))
            model.start_from_encoder(Path(folder))
    return model


def write_encoder(folder):
    """A tiny BERT with random weights, which can spell any word in letters."""
    transformers = pytest.importorskip("transformers")
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = dict.fromkeys(
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *VOCABULARY.words]
    )
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
    )
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces))
    return str(folder)


@torch.no_grad()
def masked_examples(model, rows=TRAIN):
    data = examples(rows)
    batch = data.batch(np.arange(len(data)))
    masks = model.style_mask(model.settings, model.attributions(batch), batch.text)
    return replace(data, style_mask=masks[batch.real].numpy())


@cache
def trained(method, **changes):
    model = untrained(method, **changes)
    for name, spec in model.helper_specs(model.settings).items():
        model.helpers[name].load_state_dict(helper(spec).state_dict())
    Loop(model, masked_examples(model), seed=0, precision="float32").fit(model.phases(len(TRAIN)))
    return model


def write_corpus(folder):
    for split, rows in (("train", TRAIN), ("dev", DEV), ("test", TEST)):
        for style in STYLES:
            lines = "".join(f"{row.text}\n" for row in rows if row.style == style)
            (folder / f"{split}.{style}").write_text(lines)
    return folder
