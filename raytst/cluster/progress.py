"""Show the progress that workers write into the run."""

import contextlib
import threading
from collections.abc import Iterator, Mapping

from raytst.console import progress_bars
from raytst.errors import UserError
from raytst.runs.folder import PROGRESS
from raytst.storage import Location


@contextlib.contextmanager
def watching(folders: Mapping[str, Location]) -> Iterator[None]:
    """While the body runs, keep a bar for each labelled folder."""
    stop = threading.Event()

    def watch() -> None:
        with progress_bars() as show:
            stopped = False
            while not stopped:
                stopped = stop.wait(0.5)
                for label, folder in folders.items():
                    with contextlib.suppress(UserError):  # not started yet
                        progress = (folder / PROGRESS).read_json()
                        show(label, progress["done"], progress["total"])

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
