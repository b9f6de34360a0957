"""A method is one file and one line in the registry. Here both are added to a copy of raytst."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.cluster.helpers import free_port, wait_for
from tests.toys import ROOT, TRAIN

# This keeps a request in flight for as long as the test wants, however fast the machine is.
REGISTER = """
import pathlib, time
from .ending import Ending

class Held(Ending):
    def generate(self, segments):
        if segments[0].text == "Hold on.":
            held = pathlib.Path({held!r})
            held.touch()
            while held.exists():
                time.sleep(0.1)
        return super().generate(segments)

METHODS["ending"] = Held
"""


@pytest.mark.slow
def test_a_method_without_words_trains_sweeps_saves_reports_and_serves(tmp_path, start):
    methods = shutil.copytree(ROOT / "raytst", tmp_path / "raytst") / "methods"
    shutil.copy(ROOT / "tests" / "methods" / "ending.py", methods)
    with (methods / "__init__.py").open("a") as registry:
        registry.write(REGISTER.format(held=str(held := tmp_path / "held")))
    (tmp_path / "corpus").mkdir()
    for style, ending in (("calm", "."), ("excited", "!")):
        lines = (f"{row.text[:-1]}{ending}\n" for row in TRAIN[:300])
        (tmp_path / "corpus" / style).write_text("".join(lines))
    raytst = [sys.executable, "-m", "raytst"]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}

    # The sweep ends by training its winner as `train` does.
    sweep = ["sweep", "corpus", "--out", "run", "--method", "ending", "--trials", "1"]
    subprocess.run([*raytst, *sweep, "--workers", "1"], check=True, **options)
    assert sorted(os.listdir(tmp_path / "run" / "model")) == ["model.json", "weights.safetensors"]
    subprocess.run([*raytst, "report", "run"], check=True, **options)
    assert "<del>.</del><ins>!</ins>" in (tmp_path / "run" / "report.html").read_text()

    port = free_port()
    server = start(*raytst, "serve", "run", "--port", port, **options)
    wait_for(lambda: "Serving" in server.log.read_text(), 200)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        body = {"texts": ["Ünheard of. Words too.", "It cost $12"], "to": "excited"}
        rewritten, locked = client.post("/transfer", json=body).json()["results"]
        assert client.post("/mask", json={"text": "a"}).status_code == 422

        # SIGTERM lets a request in flight finish, and the exit is quiet.
        with ThreadPoolExecutor() as pool:
            body = {"text": "Hold on.", "to": "excited"}
            late = pool.submit(client.post, "/transfer", json=body, timeout=90)
            wait_for(held.exists, 60)
            server.terminate()
            wait_for(lambda: client.get("/health").status_code != 200, 60)
            assert not late.done()
            held.unlink()
            assert late.result().json()["results"][0]["text"] == "Hold on!"
    assert server.wait(60) == 0
    assert server.log.read_text().splitlines()[-1] == "Press Ctrl-C to stop."
    assert (rewritten["text"], rewritten["status"]) == ("Ünheard of! Words too!", "rewritten")
    assert [edit["start"] for edit in rewritten["edits"]] == [10, 21]
    assert locked["text"] == "It cost $12"  # its candidate ended in "$1!"
