"""Notes and progress on standard error, and tables in which users' text stays text."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

Show = Callable[[str, int, int], None]  # a label, steps done, steps in all

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LOG_EVERY = 20  # seconds between lines of progress where there is no terminal
_RATE_PERIOD = 600  # seconds that the time left is judged by: a slow model reports minutes apart


def printable(text: str) -> str:
    """Spell out the control characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


def console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 240
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        result.add_column(Text(printable(column)), overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(cell(value))) for value in row))
    return result


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 10 or value == 0 else f"{value:.3g}"
    return "-" if value is None else str(value)


@contextlib.contextmanager
def progress_bars() -> Iterator[Show]:
    """Bars with the time left on a terminal, and an occasional line in a log."""
    live = sys.stderr.isatty()
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}%"),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console(stderr=True),
        disable=not live,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=_RATE_PERIOD,
    )
    tasks: dict[str, TaskID] = {}
    logged: dict[str, float] = {}
    printed: set[str] = set()

    def show(label: str, done: int, total: int) -> None:
        if label not in tasks:
            tasks[label] = bars.add_task(label, total=total, completed=done)
            logged[label] = time.monotonic()
        if done < bars.tasks[tasks[label]].completed:  # it has begun again
            bars.reset(tasks[label])
        bars.update(tasks[label], completed=done, total=total)
        left = bars.tasks[tasks[label]].time_remaining
        line = f"{label}: {done / max(total, 1):.0%}"
        is_due = done < total and time.monotonic() - logged[label] > _LOG_EVERY
        if not live and is_due and line not in printed:
            logged[label] = time.monotonic()
            printed.add(line)
            note(line + (f", {left // 60:.0f}:{left % 60:02.0f} left" if left else ""))

    with bars if live else contextlib.nullcontext():
        yield show
