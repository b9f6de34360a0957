import contextlib
import json
import socket
import sys
import time
from pathlib import Path

import psutil

from tests import toys

BIN = Path(sys.executable).parent
QUICK = toys.SMALL["samlm"] | {"classifier_epochs": 10, "checkpoint_every": 0}


def flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def wait_for(condition, seconds=400):
    """The first true value of `condition`. A missing file or a closed port counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.1)
    raise TimeoutError(f"waited {seconds} s in vain")


def read_lines(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def end(processes):
    for process in alive(processes):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
