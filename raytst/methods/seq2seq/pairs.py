"""Pairs as the base's pieces."""

import random

import pyarrow as pa

from raytst.corpus.splits import text_key
from raytst.methods.seq2seq.prompts import Pieces
from raytst.methods.seq2seq.spans import guarded
from raytst.stages.shards import only

_DISGUISED = 0.08  # of the pairs: one word becomes a stand-in, to teach that those are copied
_SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "split": pa.int8(),
        "style": pa.int8(),
        "offset": pa.int32(),  # where the prompt ends and the rewrite starts
        "ids": pa.list_(pa.int32()),
    }
)


def encode_pairs(rows: pa.Table, tokenizer_json: str) -> pa.Table:
    pieces, found = Pieces(tokenizer_json), []
    for row in only(rows, "train").to_pylist():
        if row["to"]:
            source = guarded(row["text"], pieces.spellable)
            shown, rewrite = _disguised(source.shown, source.hide_in(row["rewrite"]))
            ids = pieces.of_prompt(row["to"], shown, row["context"])
            found.append(row | {"offset": len(ids), "ids": ids + pieces.of_rewrite(rewrite)})
    return pa.Table.from_pylist(found, _SCHEMA)


def _disguised(source: str, rewrite: str) -> tuple[str, str]:
    """A stand-in replaces a word that both sides have, or is added to both at one end."""
    draw = random.Random(text_key(source + rewrite))
    if draw.random() >= _DISGUISED:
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
