"""The files for `ray up` and KubeRay, as far as they can be checked without launching them."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import ray
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema

from raytst.cli.jobs import completed
from raytst.cluster.deploy import FIRST_APPLICATION
from raytst.cluster.resources import Node, absent_nodes
from raytst.serving.config import ServeConfig
from tests.toys import ROOT

RAY_RELEASE = ray.__version__.rpartition(".")[0]


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_the_aws_file_is_valid_and_private():
    config = prepare_config(read("cluster.yaml"))
    validate_config(config)
    kinds = config["available_node_types"]
    assert "GPU" not in kinds[config["head_node_type"]]["resources"]
    assert kinds["gpu"]["min_workers"] == 0
    assert absent_nodes(config, workers=[Node(4, 1)]) == [Node(4, 1)] * 3
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert "ray-wheels" not in str(config)  # the default set-up, which installs a nightly
    assert "boto3" in config["head_setup_commands"][0]
    for role in ("head", "worker"):
        assert "ulimit -n" in config[f"{role}_start_ray_commands"][-1]
    for key in ("head_start_ray_commands", "file_mounts", "cluster_synced_files"):
        assert read("cluster.yaml")[key] == read("cluster-local.yaml")[key]


def test_a_worker_is_held_to_the_versions_that_the_head_got(tmp_path):
    python = tmp_path / "raytst-env" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\n[ "$3" = list ] && echo torch==2.13.0 || echo "$@"\n')
    python.chmod(0o755)

    def pip_arguments(*arguments):
        command = ["bash", ROOT / "jobs" / "setup.sh", *arguments]
        home = os.environ | {"HOME": str(tmp_path)}
        return subprocess.check_output(command, env=home, text=True).split()

    head, worker = pip_arguments("head", "boto3"), pip_arguments("worker")
    assert {"boto3", f"{ROOT}[mlflow]"} <= set(head)
    assert any(argument.startswith(f"ray=={RAY_RELEASE}.") for argument in head)
    (synced,) = read("cluster.yaml")["cluster_synced_files"]
    versions = tmp_path / synced.removeprefix("~/")
    assert worker[worker.index("--constraint") + 1] == str(versions)
    assert versions.read_text() == "torch==2.13.0\n"


def test_a_gpu_node_without_a_compiler_gets_one(tmp_path):
    """The node's PATH has a driver, no gcc, and a sudo that only prints its command."""
    for name, body in {
        "bin/nvidia-smi": "",
        "bin/sudo": 'echo "$@"',
        "raytst-env/bin/python": "",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "bin" / "python3").symlink_to(os.path.realpath(sys.executable))
    for name in ("dirname", "grep"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    command = [shutil.which("bash"), ROOT / "jobs" / "setup.sh", "worker"]
    node = {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")}
    assert "install -y gcc python3-dev" in subprocess.check_output(command, env=node, text=True)
    (tmp_path / "bin" / "nvidia-smi").unlink()
    assert not subprocess.check_output(command, env=node, text=True)


def test_the_image_has_a_compiler_and_finds_gkes_driver():
    image = (ROOT / "jobs" / "Dockerfile").read_text()
    assert {"gcc", "libc6-dev"} <= set(re.search("apt-get install (.*)", image)[1].split())
    assert "/usr/local/nvidia/lib64" in re.search("ENV LD_LIBRARY_PATH=(.*)", image)[1].split(":")


@pytest.mark.parametrize(
    ("name", "key"), [("ray-job.yaml", "rayClusterSpec"), ("ray-service.yaml", "rayClusterConfig")]
)
def test_kuberays_pods_are_valid_and_gpus_scale_from_zero(name, key):
    cluster = read(f"jobs/{name}")["spec"][key]
    head, (workers,) = cluster["headGroupSpec"], cluster["workerGroupSpecs"]
    for group in (head, workers):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}} | group["template"]
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
        environment = {v["name"]: v.get("value") for v in pod["spec"]["containers"][0]["env"]}
        assert environment["RAYTST_MAX_GPUS"] == str(workers["maxReplicas"])
    assert "nvidia.com/gpu" not in str(head)
    assert workers["template"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
    assert (cluster["enableInTreeAutoscaling"], workers["minReplicas"]) == (True, 0)
    assert cluster["rayVersion"].startswith(RAY_RELEASE)
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "jobs" / "Dockerfile").read_text()


def test_the_service_serves_what_the_job_trains_with_files_that_the_image_has():
    served = yaml.safe_load(read("jobs/ray-service.yaml")["spec"]["serveConfigV2"])
    (application,) = ServeDeploySchema(**served).applications
    _, script, *arguments = shlex.split(read("jobs/ray-job.yaml")["spec"]["entrypoint"])
    assert ServeConfig.checked(application.args).model in completed("sweep", arguments)
    image = (ROOT / "jobs" / "Dockerfile").read_text()
    assert (ROOT / os.path.relpath(script, re.search("WORKDIR (.*)", image)[1])).is_file()
    for source in " ".join(re.findall(r"COPY (.*) ", image)).split():
        assert (ROOT / source).exists()
        assert f"!{source}\n" in (ROOT / ".dockerignore").read_text()


def test_a_sweep_deploys_as_the_serve_file_does():
    (application,) = read("jobs/serve.yaml")["applications"]
    del application["args"]["model"]
    assert application == FIRST_APPLICATION
