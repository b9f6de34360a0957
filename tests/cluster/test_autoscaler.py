"""The sweep job, on a head without a GPU whose real autoscaler starts nodes that declare one."""

import contextlib
import csv
import itertools
import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

from raytst.model_folder import read_card
from raytst.storage import Location
from tests import toys
from tests.cluster.helpers import BIN, QUICK, alive, end, flags, read_lines, wait_for

pytestmark = [pytest.mark.isolated, pytest.mark.long, pytest.mark.timeout(1800)]

HEAD_ID = "f" * 51 + "0" * 5  # the one that the provider expects
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
GPU_NODE = {"CPU": 1, "GPU": 1, "object_store_memory": 300_000_000}
CLUSTER = yaml.safe_load((toys.ROOT / "cluster.yaml").read_text()) | {
    "max_workers": 2,
    "provider": {"type": "external", "module": PROVIDER, "head_node_id": HEAD_ID}
    | dict.fromkeys(("use_node_id_as_ip", "launch_multiple", "disable_node_updaters"), True)
    | {"disable_launch_config_check": True},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": GPU_NODE, "node_config": {}, "min_workers": 0, "max_workers": 2},
    },
    "file_mounts": {},
    "docker": {},
    "initialization_commands": [],
}


class Head:
    def __init__(self, home, environment):
        self.home, self.environment = home, environment

    def run(self, *arguments):
        """A command of Ray's, as on a laptop whose tunnel to the head is open."""
        options = {"env": self.environment, "text": True, "stderr": subprocess.STDOUT}
        return subprocess.run(
            [BIN / "ray", *map(str, arguments)], stdout=subprocess.PIPE, **options
        )

    def submit(self, *arguments):
        done = self.run("job", "submit", "--address", "http://localhost:8265", "--", *arguments)
        print(done.stdout)
        assert done.returncode == 0
        return done.stdout

    def list(self, kind):
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        url = f"http://127.0.0.1:8265/api/v0/{kind}?detail=1&limit=1000"
        answer = httpx.get(url, headers=token, timeout=60, trust_env=False)
        return answer.json()["data"]["result"]["result"]

    def actors(self, name):
        return [actor for actor in self.list("actors") if name in actor["class_name"]]

    def processes(self):
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    yield process


@pytest.fixture
def head(start):
    home = Path(tempfile.mkdtemp(prefix="home-", dir="/tmp"))  # Ray's sockets need a short path
    shutil.copytree(toys.ROOT / "jobs", home / "jobs")
    (home / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(CLUSTER))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | {
        "HOME": str(home),
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "RAY_TMPDIR": str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.urandom(32).hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "no_proxy": "127.0.0.1,localhost",
    }
    fake = dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD_ID)
    fake |= dict.fromkeys(
        ("RAY_FAKE_CLUSTER", "AUTOSCALER_UPDATE_INTERVAL_S", "RAY_enable_autoscaler_v2"), "1"
    )
    options = ["--num-cpus=1", "--object-store-memory=500000000", "--block"]
    options += ["--autoscaling-config", home / "ray_bootstrap_config.yaml"]
    process = start(BIN / "ray", "start", "--head", *options, env=environment | fake, cwd=home)
    head = Head(home, environment)
    try:
        wait_for(lambda: "block forever" in process.log.read_text(), 200)
        yield head
    finally:
        end([*process.children(recursive=True), *head.processes()])
        shutil.rmtree(home, ignore_errors=True)


def ask(text="The waiter was rude."):
    body = {"text": text, "to": "positive"}
    return httpx.post("http://127.0.0.1:8000/transfer", json=body, timeout=60, trust_env=False)


def kill_a_training_node(head, job, title):
    """Once the job has a checkpoint, end its worker's node as a power cut would."""
    # Nodes start, and every stage before training runs, within this wait.
    wait_for((job / "checkpoint.safetensors").exists, seconds=900)
    (worker,) = (p for p in alive(head.processes()) if title in "".join(p.cmdline()[:1]))
    saved = wait_for(lambda: read_lines(job / "metrics.jsonl"))
    raylet = worker.parent()
    assert raylet.name() == "raylet"
    assert "GPU,1" in " ".join(raylet.cmdline())
    end([raylet, *raylet.children(recursive=True)])
    assert not (job / "model").exists()
    return saved


def model_id(run):
    return read_card(Location.of(run))[1].id


ROLL_OUT = """
import sys
from raytst.cluster.deploy import deploy
from raytst.storage import Location
deploy(Location.of(sys.argv[1]), None)  # the last step of every sweep with --serve
"""


def test_a_sweep_on_gpu_nodes_outlasts_lost_ones_and_its_winner_is_served(head, toy_corpus, models):
    sweep = ["python", "jobs/sweep.py", toy_corpus, "--serve", "--trials", 1, "--trial-budget", 0.9]
    sweep += ["--method", "samlm", "--workers", 1, *flags(QUICK | {"epochs": 24})]
    run = head.home / "runs" / "sweep"
    assert len(head.list("nodes")) == 1

    with ThreadPoolExecutor() as pool:
        job = pool.submit(head.submit, *sweep)
        workers = {run / "trials" / "samlm-01": "ray::_train_alone", run: "ray::RayTrainWorker"}
        saved = {folder: kill_a_training_node(head, folder, workers[folder]) for folder in workers}
    output = job.result()

    trials = csv.DictReader((run / "trials.csv").read_text().splitlines())
    assert {t["name"]: t["status"] for t in trials} == {"samlm-01": "finished"}
    for folder, records in saved.items():  # they have their times in them, so none was made again
        assert read_lines(folder / "metrics.jsonl")[: len(records)] == records
        assert "Worker 0 failed" in (folder / "failures.log").read_text()
    for name in ("AttributionActor", "RayTrainWorker", "Endpoint"):
        assert head.actors(name)
        for actor in head.actors(name):
            assert any(kind.startswith("GPU") for kind in actor["required_resources"]), name
    assert "torch cannot use this cluster's GPUs" in output  # since they are only declared
    assert "Worker 0 failed" in output
    assert "curl http://127.0.0.1:8000/transfer" in output
    answer = ask().json()
    assert (answer["model"], answer["results"][0]["status"]) == (model_id(run), "rewritten")

    (head.home / "roll_out.py").write_text(ROLL_OUT)
    newer, answers, stop = models("samlm"), [], threading.Event()

    def keep_asking():
        for _ in itertools.takewhile(lambda _: not stop.wait(0.3), range(3000)):
            answers.append(ask())

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            head.submit("python", "roll_out.py", newer)
            assert ask().json()["model"] == model_id(newer) != model_id(run)
        finally:
            stop.set()
    asking.result()
    assert {answer.status_code for answer in answers} == {200}
