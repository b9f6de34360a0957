"""Spread Python work over a worker's cores, so that its GPU does not wait for one of them."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T, R = TypeVar("T"), TypeVar("R")

_MOST_PROCESSES = 8
_work: list[Callable[[Any], Any]] = []  # in a child, the function that it applies


@contextlib.contextmanager
def forked(work: Callable[[T], R]) -> Iterator[Callable[[Sequence[T]], list[R]]]:
    """Gives a `map` of `work`. Children inherit it, so it need not be picklable."""
    count = min(_MOST_PROCESSES, os.cpu_count() or 1)
    with multiprocessing.get_context("fork").Pool(count, _keep, [work]) as pool:
        yield lambda items: pool.map(_apply, items)


def _keep(work: Callable[[Any], Any]) -> None:
    _work.append(work)


def _apply(item: Any) -> Any:
    return _work[0](item)
