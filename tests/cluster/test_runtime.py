"""raytst's private Ray, seen from outside."""

import ipaddress
import json
import os
import re
import signal
import subprocess
import sys
from unittest import mock

import psutil
import pytest
import ray
import torch
import yaml

import raytst
from raytst.cluster.nodes import check_gpus, own_device
from raytst.cluster.resources import Capacity, Node
from raytst.cluster.runtime import cluster_address, connect
from raytst.errors import UserError
from raytst.training.precision import best_device, choose_dtype
from tests.cluster.helpers import BIN, QUICK, alive, flags, free_port, read_lines, wait_for


def test_workers_and_threads_fit_the_cluster():
    cpus = Capacity([Node(16, 0), Node(6, 0)], absent=[])
    assert (cpus.workers(None), cpus.share(4), cpus.share(22)) == (4, {"CPU": 5}, {"CPU": 1})


def test_a_large_model_gets_a_worker_to_a_node_unless_there_are_gpus():
    cpus = Capacity([Node(8, 0), Node(8, 0), Node(0, 0)], [])
    assert [cpus.workers(None, rows=rows) for rows in (10**5, 10**6, 10**8)] == [4, 10, cpus.cpus]
    assert (cpus.workers(None, large=True), cpus.workers(3, large=True)) == (2, 3)
    assert Capacity([Node(8, 4)], []).workers(None, large=True) == 4


def test_a_cpu_head_plans_for_gpu_workers_that_can_come():
    scaling = Capacity([Node(4, 0)], absent=[Node(4, 1)] * 2)
    assert (scaling.workers(None), scaling.share(2)) == (2, {"CPU": 1, "GPU": 1})
    with pytest.raises(UserError, match="at most 12 CPUs and 2 GPUs"):
        scaling.workers(3)
    assert [scaling.with_gpus(count).gpus for count in (0, 1, 5)] == [0, 1, 5]


def test_an_apple_chip_is_no_gpu_and_training_gets_its_cores():
    mac = {"CPU": 8, "GPU": 1, "accelerator_type:M2-Pro": 1}
    assert Capacity.of_nodes({"mac": mac}, [], []).share(1) == {"CPU": 8}
    assert Node.of({"CPU": 8, "GPU": 1, "accelerator_type:M60": 1}).gpus == 1  # NVIDIA's


@pytest.mark.parametrize("max_gpus", [None, 1])
def test_training_shares_the_only_gpu_with_an_endpoint(max_gpus):
    nodes = {"head": {"CPU": 4}, "worker": {"CPU": 4, "GPU": 1}}
    replica = ("worker", {"CPU": 0.5, "GPU": 0.25})
    capacity = Capacity.of_nodes(nodes, [], [replica], max_gpus)
    assert (capacity.workers(None), capacity.slots(now=True)) == (1, 1)
    assert capacity.share(1) == {"CPU": 1, "GPU": 0.75}
    assert Capacity.of_nodes(nodes, [], [replica], max_gpus=0).gpus == 0
    assert Capacity.of_nodes(nodes, [Node(4, 1)], [replica]).share(1) == {"CPU": 1, "GPU": 1}


def test_an_endpoint_that_holds_every_gpu_is_named_as_the_cause(capsys):
    check_gpus(Capacity.of_nodes({"a": {"CPU": 4, "GPU": 1}}, [], [("a", {"GPU": 1})]))
    assert "the endpoint holds this cluster's GPUs" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that can run no CUDA kernel")
def test_a_gpu_that_is_listed_but_runs_no_kernel_is_not_used(monkeypatch, capsys, request):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(ray, "get_gpu_ids", lambda: [0])
    best_device.cache_clear()
    request.addfinalizer(best_device.cache_clear)
    assert (best_device().type, own_device()) == ("cpu", "cpu")
    assert capsys.readouterr().err.count("torch cannot use this GPU") == 1


@pytest.mark.parametrize(
    ("has_bfloat16", "float16_safe", "expected"),
    [(True, False, torch.bfloat16), (False, True, torch.float16), (False, False, torch.float32)],
)
def test_auto_precision_on_a_gpu(monkeypatch, has_bfloat16, float16_safe, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: has_bfloat16)
    assert choose_dtype("auto", torch.device("cuda"), float16_safe) == expected


def test_ray_trains_controller_needs_no_torch():
    script = "import sys, raytst.cluster.controller; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_url_in_ray_address_is_left_to_ray_job(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://localhost:8265")
    assert (cluster_address(None), cluster_address("auto")) == (None, "auto")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert cluster_address(None) == "127.0.0.1:6379"


def test_a_start_that_times_out_is_tried_again_and_then_explained(monkeypatch):
    start = mock.Mock(
        side_effect=[Exception("The current node timed out during startup.")] * 4 + [0]
    )
    monkeypatch.setattr(ray, "init", start)
    with pytest.raises(raytst.RaytstError, match="did not start in 3 tries"), connect():
        pass
    with connect():
        assert start.call_count == 5


def test_an_address_where_nothing_listens(toy_corpus, tmp_path, command):
    address = f"127.0.0.1:{free_port()}"
    train = ["train", toy_corpus, "--method", "samlm", "--out", tmp_path / "a"]
    result = command(*train, "--address", address, status=2)
    assert f"cannot join Ray at '{address}'" in result.errors


def listeners(processes):
    found = set()
    for process in alive(processes):
        try:
            found |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
        except psutil.NoSuchProcess:
            continue
    return found


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


@pytest.mark.slow
def test_ctrl_c_stops_everything_and_resume_finishes(toy_corpus, tmp_path, start):
    run = tmp_path / "run"
    train = [BIN / "raytst", "train", toy_corpus, "--out", run, *flags(QUICK | {"epochs": 24})]
    first = start(*train, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for((run / "metrics.jsonl").exists)
    family = first.children(recursive=True)
    addresses = listeners([first, *family])
    assert addresses
    assert all(map(is_loopback, addresses))
    first.send_signal(signal.SIGINT)
    assert first.wait(90) == 130
    wait_for(lambda: not alive(family), 30)
    assert "Traceback" not in first.log.read_text()
    assert not (run / "model").exists()

    before = read_lines(run / "metrics.jsonl")
    as_for_ray_job = os.environ | {"RAY_ADDRESS": f"http://127.0.0.1:{free_port()}"}
    second = start(*train[:5], "--resume", env=as_for_ray_job)  # the run has its settings
    assert second.wait(300) == 0
    assert "Tokenised" not in second.log.read_text()
    assert read_lines(run / "metrics.jsonl")[: len(before)] == before
    assert raytst.load(run).info["dev"]["joint"] > 20


@pytest.mark.isolated
def test_a_private_ray_reaches_nothing_outside_and_does_not_abort_a_slow_exit(tmp_path, start):
    script = """
import ctypes
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.sleep, ctypes.c_void_p(25), None)  # after Ray's own destructors
import time, ray.data
from raytst.cluster.runtime import connect
with connect():
    ray.data.range(2).take_all()
    time.sleep(5)
with connect("local"):
    pass
"""
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto",
        "-o",
        tmp_path / "calls",
    ]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    assert start(*trace, sys.executable, "-c", script, env=environment).wait(400) == 0
    calls = re.sub(
        r".*sin6?_port=htons\(0\).*", "", (tmp_path / "calls").read_text()
    )  # port probes
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses
    assert all(map(is_loopback, addresses)), addresses


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_asha_stops_a_trial_and_a_killed_sweep_resumes_within_a_time_budget(
    toy_corpus, tmp_path, start
):
    run = tmp_path / "run"
    hopeless = {"learning_rate": [1e-7], "finetune_epochs": 40, "finetune_rate": 1e-7}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(QUICK | hopeless))
    sweep = [BIN / "raytst", "sweep", toy_corpus, "--out", run, "--method", "samlm"]
    sweep += ["--config", tmp_path / "sweep.yaml", "--trials", 50]
    record = run / "trials" / "samlm-01" / "trial.json"

    def statuses():
        return [json.loads(file.read_text())["status"] for file in run.glob("trials/*/trial.json")]

    first = start(*sweep)  # only its first trial, which has the default rate, can learn
    wait_for(lambda: {"finished", "stopped"} <= set(statuses()), 900)
    family = first.children(recursive=True)
    first.kill()
    wait_for(lambda: not alive(family), 90)
    before = record.stat().st_mtime_ns

    # With two workers, the interrupted trials go on under Ray Train.
    assert start(*sweep, "--resume", "--time-budget", 1.5, "--workers", 2).wait(400) == 0
    assert record.stat().st_mtime_ns == before
    assert 2 < len(statuses()) < 50
    assert not {"running", "failed"} & set(statuses())
    assert raytst.load(run).info["method"] == "samlm"
