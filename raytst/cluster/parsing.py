"""Parse the parts of a large corpus side by side, with Ray Data."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from raytst.cluster.data import RayShards
from raytst.cluster.resources import Capacity
from raytst.cluster.runtime import connect
from raytst.console import note
from raytst.corpus.corpus import Corpus
from raytst.corpus.parsing import Parsed, Part, gathered, numbered, parts_of, size_of
from raytst.storage import Location

LEAST_BYTES = 16 << 20  # a smaller corpus is parsed sooner than Ray's tasks start


@contextlib.contextmanager
def parsed_on_ray(corpus: Corpus, address: str | None) -> Iterator[None]:
    """Ray is started only for a large corpus, so that errors in a small one show at once."""
    parts = parts_of(corpus.layout.sources)
    can_share = len(parts) > 1 and not corpus.paired  # one process links pairs into groups anyway
    sizes = {file: size_of(file) for file in {part.file for part in parts}} if can_share else {}
    if not can_share or sum(size or 0 for size in sizes.values()) < LEAST_BYTES:
        yield
        return
    with connect(address):
        corpus.parser = partial(_side_by_side, sizes)
        yield


def _side_by_side(sizes: dict[Location, int | None], parts: Sequence[Part]) -> Parsed:
    note(f"Reading the corpus in {len(parts):,} parts, side by side")
    numbers = RayShards.numbers(len(parts), Capacity.of_cluster())
    return gathered(numbers.map_on_present(numbered, parts, sizes).tables(), parts)
