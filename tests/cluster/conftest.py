import os
import subprocess
from unittest import mock

import psutil
import pytest

from raytst.cluster.runtime import connect
from tests.cluster.helpers import alive, end


@pytest.fixture(scope="module")
def private_ray():
    """One Ray of two CPUs for a module's tests, whatever the machine has."""
    with mock.patch.dict(os.environ, RAY_OVERRIDE_RESOURCES='{"CPU": 2, "GPU": 0}'), connect():
        yield


@pytest.fixture
def start(tmp_path):
    """Start a program with its output in `.log`, and end it and its children after the test."""
    started = []

    def run(*arguments, **options):
        log = tmp_path / f"process-{len(started)}.log"
        with log.open("w") as sink:
            process = psutil.Popen(
                list(map(str, arguments)), stdout=sink, stderr=subprocess.STDOUT, **options
            )
        process.log = log
        started.append(process)
        return process

    yield run
    for process in alive(started):
        end([*process.children(recursive=True), process])
    for process in started:
        print(process.log.read_text()[-4000:])
