"""Real clusters: object storage, `ray up`, jobs and `serve deploy`."""

import contextlib
import getpass
import os
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import psutil
import pytest
import yaml

import raytst
from raytst.cluster.deploy import deploy
from raytst.storage import Location
from tests.cluster.helpers import BIN, QUICK, end, free_port, wait_for
from tests.toys import ROOT


@pytest.fixture
def bucket(start, monkeypatch):
    port = free_port()
    start(BIN / "moto_server", "--host", "127.0.0.1", "--port", port)
    for name, value in {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    wait_for(
        lambda: any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections())
    )
    httpx.put(f"http://127.0.0.1:{port}/bucket{port}", trust_env=False).raise_for_status()
    return Location.of(f"s3://bucket{port}")  # a bucket's connection is kept


@pytest.mark.isolated
def test_training_from_and_into_s3(bucket, toy_corpus, tmp_path):
    for file in toy_corpus.iterdir():
        (bucket / "corpus" / file.name).write_bytes(file.read_bytes())
    run = bucket / "run"
    trained = raytst.train((bucket / "corpus").uri, run.uri, settings=QUICK, workers=1)
    assert raytst.load(trained).transfer("The waiter was rude.", "positive")[0].edits
    assert (run / "tensorboard" / "samlm").children()


@pytest.mark.isolated
def test_an_interrupted_write_to_s3_leaves_the_old_file(bucket, monkeypatch):
    def interrupted(source, sink):
        sink.write(source.read(2))
        raise KeyboardInterrupt

    (bucket / "file").write_bytes(b"old and whole")
    monkeypatch.setattr(shutil, "copyfileobj", interrupted)
    with pytest.raises(KeyboardInterrupt):
        (bucket / "file").write_bytes(b"new")
    assert [file.read_bytes() for file in bucket.children()] == [b"old and whole"]


@pytest.mark.isolated
def test_a_model_that_only_a_replica_finds_broken_is_explained(models, tmp_path):
    card = shutil.copytree(models("samlm"), tmp_path / "model") / "model.json"
    card.write_text(card.read_text().replace('"negative"', '"sideways"'))
    with pytest.raises(raytst.RaytstError, match=r"could not be deployed: .*model: is damaged"):
        deploy(Location.of(card.parent), None)


@pytest.fixture
def machine(start):
    """A home folder behind an sshd. Its Python environment borrows this one's packages."""
    home = Path(tempfile.mkdtemp(prefix="home-", dir="/tmp"))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "raytst-env"], check=True)
    (packages,) = (home / "raytst-env" / "lib").glob("*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    launcher = (BIN / "ray").read_text().partition("\n")[2]
    (home / "raytst-env/bin/ray").write_text(f"#!{home}/raytst-env/bin/python\n{launcher}")
    (home / "raytst-env/bin/ray").chmod(0o755)
    for key in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True
        )
    Path("/run/sshd").mkdir(exist_ok=True)
    (home / "sshd").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\n"
        "StrictModes no\nPidFile none\nPasswordAuthentication no\n"
        f"SetEnv HOME={home} RAY_TMPDIR={home} PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0\n"
    )
    start("/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd")
    yield home
    for process in psutil.process_iter():  # all that was started in or for this home
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == str(home):
                end([*process.children(recursive=True), process])
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def run(machine, tmp_path):
    """Bring a head up with `ray up`, and return a way to run Ray's commands against it."""
    config = yaml.safe_load((ROOT / "cluster-local.yaml").read_text())
    config["auth"] = {"ssh_user": getpass.getuser(), "ssh_private_key": str(machine / "user")}
    config["head_start_ray_commands"].remove("ray stop")  # it would end every Ray on this machine
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {
        "HOME": str(machine),
        "RAY_TMPDIR": str(machine),
        "no_proxy": "127.0.0.1,localhost",
    }

    def run(program, *arguments):
        done = subprocess.run(
            [BIN / program, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
        return done.stdout

    run(
        "ray",
        "up",
        "--yes",
        "--no-config-cache",
        "--disable-usage-stats",
        tmp_path / "cluster.yaml",
    )
    return run


@pytest.mark.isolated
@pytest.mark.timeout(1200)
def test_jobs_and_serve_deploy_on_a_head_from_ray_up(run, machine, tmp_path, models):
    winner = raytst.load(shutil.copytree(models("samlm"), machine / "raytst/runs/sweep")).info["id"]
    job = ["python", "jobs/transfer.py", "runs/sweep", "--to", "positive", "--json", "Rude waiter"]
    assert '"source": "Rude waiter"' in run("ray", "job", "submit", "--", *job)

    def served():
        with contextlib.suppress(httpx.TransportError, ValueError):
            return httpx.get("http://127.0.0.1:8000/model", trust_env=False).json().get("id")

    def serve_deploy(model):
        values = yaml.safe_load((ROOT / "jobs" / "serve.yaml").read_text())
        values["applications"][0]["args"]["model"] = str(model)
        (tmp_path / "serve.yaml").write_text(yaml.safe_dump(values))
        run("serve", "deploy", tmp_path / "serve.yaml")

    run("serve", "deploy", "jobs/serve.yaml")
    wait_for(lambda: served() == winner)
    serve_deploy(tmp_path / "nothing")
    wait_for(lambda: "DEPLOY_FAILED" in run("serve", "status"))
    assert served() == winner
    serve_deploy(models("racoln"))
    seen = set()
    wait_for(lambda: seen.add(served()) or len(seen) > 1)
    assert seen == {winner, raytst.load(models("racoln")).info["id"]}

    # The sweep job needs no arguments. test_autoscaler.py takes a sweep to its end.
    run("serve", "shutdown", "--yes")
    submit = ["ray", "job", "submit", "--no-wait", "--submission-id", "plain"]
    run(*submit, "--", "python", "jobs/sweep.py")
    wait_for((machine / "raytst/runs/sweep-2/trials/samlm-01/trial.json").exists, 500)
    wait_for(lambda: "Searching samlm: 3 trials" in run("ray", "job", "logs", "plain"), 60)
    run("ray", "job", "stop", "plain")
