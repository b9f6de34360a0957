"""Spend less time on managing memory, in the processes that are raytst's own."""

import atexit
import ctypes
import gc
import sys
from functools import cache

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # from glibc's malloc.h
_NEW_OBJECTS = 100_000  # between two looks for cycles, where Python has 700 or 2,000


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, so each step would fault its pages in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 1 << 30)


@cache
def collect_seldom() -> None:
    """Looking for cycles is otherwise a third of the time that torch and Ray take to import."""
    gc.set_threshold(_NEW_OBJECTS)
    atexit.register(gc.freeze)  # and the last look, as Python ends, would take over a second
