"""A word vocabulary, and every row as its ids. Ray Data's tasks import this: it has no torch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raytst.console import note
from raytst.corpus.splits import text_key
from raytst.stages.base import ROWS, Cluster, DriverStage, Facts, Store
from raytst.stages.shards import as_lists, only
from raytst.storage import Location, digest
from raytst.text.sentences import pieces
from raytst.text.tokens import STEMS, tokenize, words
from raytst.text.vocabulary import SEPARATOR, SPECIALS, UNKNOWN, Vocabulary

MIN_ROWS = 5
_SEPARATOR = " "  # stands for SEPARATOR among words, none of which holds a space
_WORDS = pa.schema(
    {
        "row": pa.int64(),
        "split": pa.int8(),
        "style": pa.int8(),
        "piece": pa.int32(),
        "offset": pa.int32(),
        "long_context": pa.bool_(),
        "words": pa.list_(pa.string()),
    }
)


@dataclass(frozen=True)
class Tokens(DriverStage):
    """Models store the vocabulary, so it has only words that `min_rows` different rows have."""

    max_tokens: int
    min_count: int = 2
    max_words: int = 20_000
    min_rows: int = MIN_ROWS

    @property
    def key(self) -> str:
        """The default `min_rows` is left out, so that runs from before it keep their stage."""
        rows = [self.min_rows] if self.min_rows != MIN_ROWS else []
        return f"tokens-{digest(self.max_tokens, self.min_count, self.max_words, *rows)}"

    def vocabulary(self, store: Store) -> Vocabulary:
        return Vocabulary((store.files(self) / "vocabulary.json").read_json())

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        rows = cluster.read(store.files(ROWS)).map(_with_text_keys, self.max_tokens).kept()
        counts, tallies = _merge_counts(rows.map(_count, self.min_rows).tables(), self.min_rows)
        known = Vocabulary.from_counts(counts, self.min_count, self.max_words).words
        rows.map(_to_ids, known).write(folder)
        (folder / "vocabulary.json").write_json(known)
        note(
            f"Tokenised {tallies['sentences']:,} training sentences; {len(known):,} words are known"
        )
        if count := tallies["long_rows"]:
            note(f"{count:,} training rows over {self.max_tokens} tokens were split")
        if count := tallies["long_contexts"]:
            note(
                f"{count:,} contexts are over {self.max_tokens} tokens, and only their ends are "
                "read. Raise max_tokens to read more."
            )
        return tallies | {"words": len(known)}


def _with_text_keys(rows: pa.Table, max_tokens: int) -> pa.Table:
    """Duplicate rows, the pieces of one row and the two sides of a pair all get the same key."""
    sides = [rows[name].to_pylist() for name in ("text", "rewrite") if name in rows.column_names]
    keys = pa.array(
        (min(map(text_key, filter(None, each)), default=0) for each in zip(*sides, strict=True)),
        pa.uint64(),
    )
    table = _to_words(rows, max_tokens)
    return table.append_column("text_key", keys.take(pc.index_in(table["row"], rows["row"])))


def _to_words(rows: pa.Table, max_tokens: int) -> pa.Table:
    """Tokenise. What lies between two spaces is tokenised once, however often it occurs."""
    parts = pc.split_pattern(rows["text"].combine_chunks(), " ")
    distinct = parts.flatten().dictionary_encode()
    known = pa.array(map(words, distinct.dictionary.to_pylist()), _WORDS.field("words").type)
    each = known.take(distinct.indices)
    lists = pa.ListArray.from_arrays(each.offsets.take(parts.offsets), each.values)

    # A tag, and a stem with its "n't", may lie across a space.
    lengths = lists.value_lengths().to_numpy()
    plain = (lengths > 0) & (lengths <= max_tokens)
    plain &= ~pc.or_(
        pc.match_substring(rows["text"], "<"), pc.not_equal(rows["context"], "")
    ).to_numpy()
    plain[lists.value_parent_indices().filter(pc.is_in(lists.values, pa.array(STEMS)))] = False

    zeros = np.zeros(len(rows), np.int32)
    columns = [*rows.select(_WORDS.names[:-4]).columns, zeros, zeros, zeros > 0, lists]
    found = [
        pa.table(columns, schema=_WORDS).filter(plain),
        _row_by_row(rows.filter(~plain), max_tokens),
    ]
    return pa.concat_tables(found).sort_by([("row", "ascending"), ("piece", "ascending")])


def _row_by_row(rows: pa.Table, max_tokens: int) -> pa.Table:
    """A row over `max_tokens` becomes several pieces, each with the row's style."""
    places, found = [], {name: list[Any]() for name in _WORDS.names[-4:]}
    texts, contexts = rows["text"].to_pylist(), rows["context"].to_pylist()
    for place, (text, beside) in enumerate(zip(texts, contexts, strict=True)):
        context, whole = words(beside) if beside else [], words(text)
        prefix, parts = [*context[-max_tokens:], _SEPARATOR] if context else [], [whole]
        if not 0 < len(whole) <= max_tokens:
            cut = pieces(text, tokenize(text), max_tokens, by_sentence=False)
            parts = [[token.word for token in part] for part in cut]
        for index, part in enumerate(parts):
            places.append(place)
            found["piece"].append(index)
            found["offset"].append(len(prefix))
            found["long_context"].append(index == 0 and len(context) > max_tokens)
            found["words"].append(prefix + part)
    kept = rows.select(_WORDS.names[:-4]).take(pa.array(places, pa.int64()))
    return pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | found, _WORDS)


def _count(table: pa.Table, min_rows: int) -> pa.Table:
    """Each training word's count, and up to `min_rows` keys of the texts that have it.

    Three tallies of rows come along as words that start with a space, which no real word does.
    """
    train = only(table, "train")
    lists = train["words"].combine_chunks()
    keys = train["text_key"].take(lists.value_parent_indices())
    grouped = pa.table({"word": lists.flatten(), "key": keys}).group_by("word", use_threads=False)
    found = grouped.aggregate([("key", "count"), ("key", "distinct")])
    found = found.set_column(2, "key_distinct", pc.list_slice(found["key_distinct"], 0, min_rows))
    tallies = {
        " sentences": len(train),
        " long_rows": pc.sum(pc.equal(train["piece"], 1)).as_py() or 0,
        " long_contexts": pc.sum(train["long_context"]).as_py() or 0,
    }
    more = [{"word": name, "key_count": count} for name, count in tallies.items()]
    return pa.concat_tables([found, pa.Table.from_pylist(more, found.schema)])


def _merge_counts(tables: Iterable[pa.Table], min_rows: int) -> tuple[dict[str, int], Facts]:
    """The counts of the words that enough different texts have, and the tallies."""
    counts, keys = Counter[str](), defaultdict[str, set[int]](set)
    for table in tables:
        columns = (table[name].to_pylist() for name in ("word", "key_count", "key_distinct"))
        for word, count, some in zip(*columns, strict=True):
            counts[word] += count
            if len(keys[word]) < min_rows:
                keys[word].update(some or ())
    counts.pop(_SEPARATOR, None)
    tallies = {word[1:]: count for word, count in counts.items() if word.startswith(" ")}
    return {word: n for word, n in counts.items() if len(keys[word]) >= min_rows}, tallies


def _to_ids(table: pa.Table, vocabulary: list[str]) -> pa.Table:
    lists = table["words"].combine_chunks()
    flat = lists.flatten()
    ids = pc.add(pc.index_in(flat, pa.array(vocabulary, flat.type)), SPECIALS).fill_null(UNKNOWN)
    ids = pc.if_else(pc.equal(flat, _SEPARATOR), SEPARATOR, ids).cast(pa.int32())
    column = as_lists(ids.to_numpy(), lists.value_lengths().to_numpy())
    return table.drop_columns(["words", "long_context"]).append_column("ids", column)
