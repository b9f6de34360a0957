"""Pairs as the base's token ids. Ray Data's tasks import this: it has no torch."""

import random
from typing import Any

import pyarrow as pa

from raytst.corpus.splits import text_key
from raytst.methods.generative.prompts import Prompter
from raytst.methods.generative.spans import guarded
from raytst.stages.shards import only

_WITH_STAND_IN = 0.08  # the share of pairs that get a stand-in, to teach that those are copied
ENCODED = pa.schema(
    {
        "style": pa.int8(),
        "offset": pa.int32(),  # where the prompt ends and the rewrite starts
        "ids": pa.list_(pa.int32()),
        "rejected": pa.list_(pa.int32()),  # a worse rewrite, if the pair has one
    }
)
_STORED = ENCODED.append(pa.field("row", pa.int64())).append(pa.field("split", pa.int8()))


def encode_pairs(rows: pa.Table, prompter: Prompter, split: str = "train") -> pa.Table:
    pairs = (row for row in only(rows, split).to_pylist() if row["to"])
    return pa.Table.from_pylist([row | encoded(row, prompter) for row in pairs], _STORED)


def encoded(pair: dict[str, Any], prompter: Prompter) -> dict[str, Any]:
    source = guarded(pair["text"], prompter.spellable)
    shown, rewrite, rejected = source.shown, source.hide_in(pair["rewrite"]), None
    if pair.get("rejected"):
        rejected = prompter.rewrite_ids(source.hide_in(pair["rejected"]))
    else:
        shown, rewrite = _with_stand_in(shown, rewrite)
    ids = prompter.prompt_ids(pair["to"], shown, pair.get("context", ""))
    return {"offset": len(ids), "ids": ids + prompter.rewrite_ids(rewrite), "rejected": rejected}


def as_encoded(table: pa.Table) -> pa.Table:
    return pa.table({name: table[name] for name in ENCODED.names}, ENCODED)


def _with_stand_in(source: str, rewrite: str) -> tuple[str, str]:
    """A stand-in replaces a word that both sides have, or is added to both at one end."""
    draw = random.Random(text_key(source + rewrite))
    if draw.random() >= _WITH_STAND_IN:
        return source, rewrite
    old, new, name = source.split(), rewrite.split(), f"X{draw.randint(1, 4)}"
    if name in old:
        return source, rewrite
    shared = [word for word in old if len(word) > 3 and old.count(word) == new.count(word) == 1]
    if shared and draw.random() < 0.6:
        word = draw.choice(shared)
        old[old.index(word)] = new[new.index(word)] = name
        return " ".join(old), " ".join(new)
    form = draw.choice([f"{name} {{}}", f"{{}} {name}"])
    return form.format(source), form.format(rewrite)
