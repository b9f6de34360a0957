"""Follow what workers write into the run: progress, metrics and tracebacks."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping

from raytst.console import note, progress_bars
from raytst.errors import UserError
from raytst.runs.folder import FAILURES
from raytst.storage import Location
from raytst.training.progress import PROGRESS


class FailureLog:
    """Prints what is added to a job's log of tracebacks, which puts it in `ray job logs`."""

    def __init__(self, folder: Location) -> None:
        self._file = folder / FAILURES
        self._shown = len(self._read())

    def _read(self) -> bytes:
        return self._file.read_bytes() if self._file.exists() else b""

    def show(self) -> None:
        if new := self._read()[self._shown :]:
            note(new.decode().rstrip())
            self._shown += len(new)


@contextlib.contextmanager
def watching(
    folders: Mapping[str, Location], also: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """While the body runs, keep a bar for each labelled folder, and call `also` now and then."""
    stop = threading.Event()

    def watch() -> None:
        with progress_bars() as show:
            stopped, noted = False, {None}
            while not stopped:
                stopped = stop.wait(1)
                for label, folder in folders.items():
                    with contextlib.suppress(UserError):  # not started yet
                        progress = (folder / PROGRESS).read_json()
                        name = ", ".join(filter(None, (label, progress.get("part"))))
                        show(name, progress["done"], progress["total"])
                        if progress.get("note") not in noted:
                            noted.add(progress["note"])
                            note(progress["note"])
                with contextlib.suppress(UserError):  # the storage may be back next time
                    also()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
