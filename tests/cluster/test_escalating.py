"""A teacher behind Ray's actors and replicas. tests/test_escalation.py has the rest."""

import os
import shutil
import sys

import httpx
import pytest

from raytst.model_folder import save_model
from raytst.storage import Location
from tests import softener
from tests.cluster.helpers import free_port, wait_for
from tests.synthetic.server import KEY, serving
from tests.toys import ROOT

THINGS = ("well", "pond", "cake", "pen", "towel")
TEXTS = ["The damn bus is late.", *(f"The lousy {thing} is dry." for thing in THINGS)]
LOADS_SOFTENER = """
def _load(path, device=None):
    from tests.softener import engine
    return replace(engine(), card=read_card(Location.of(path))[1])
Engine.load = staticmethod(_load)
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "judge").mkdir()
    (tmp_path / "judge" / "rule").write_text("see tests/softener.py")
    folder, judge = (Location.of(tmp_path / name) for name in ("model", "judge"))
    save_model(softener.engine().model, {}, folder, judge)
    return tmp_path / "model"


@pytest.mark.usefixtures("api_key")
def test_a_model_without_a_judge_is_not_served_with_a_teacher(command, tmp_path):
    save_model(softener.engine().model, {}, Location.of(tmp_path / "bare"))
    with serving(softener.kindly) as api:
        teacher = ["--teacher", api.url, "--teacher-model", "large"]
        assert "raytst calibrate" in command("serve", tmp_path / "bare", *teacher, status=2).errors


@pytest.mark.slow
@pytest.mark.usefixtures("api_key")
def test_replicas_share_the_limit_on_requests(model, tmp_path, start):
    """Replicas get the toy model and judge from a copy of raytst."""
    package = shutil.copytree(ROOT / "raytst", tmp_path / "raytst")
    with (package / "rewriter" / "engine.py").open("a") as engine:
        engine.write(LOADS_SOFTENER)
    port, env = free_port(), os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    with serving(softener.kindly) as api:
        asked = ["serve", model, "--port", port, "--min-replicas", 2, "--max-requests", 3]
        asked += ["--teacher", api.url, "--teacher-model", "large"]
        env["RAY_OVERRIDE_RESOURCES"] = '{"CPU": 2, "GPU": 0}'
        server = start(sys.executable, "-m", "raytst", *asked, cwd=tmp_path, env=env)
        wait_for(lambda: "Serving" in server.log.read_text() or server.poll() is not None, 400)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as web:
            answers = [web.post("/transfer", json={"text": text}).json() for text in TEXTS]
            assert "raytst_teacher_requests_total 3.0" in web.get("/metrics").text
    assert [a["results"][0]["by"] for a in answers] == ["model", *["teacher"] * 3, "model", "model"]
    assert api.answered == TEXTS[1:4]
    server.terminate()
    assert server.wait(60) == 0
    assert KEY not in server.log.read_text()


@pytest.mark.usefixtures("private_ray")
@pytest.mark.usefixtures("api_key")
def test_actors_give_what_one_process_gives(model, command, monkeypatch):
    monkeypatch.setattr("raytst.files.transfer.Task", softener.SoftenerTask)
    with serving(softener.kindly) as api:
        asked = ["transfer", model, *TEXTS, "--json", "--teacher", api.url]
        asked += ["--teacher-model", "large"]
        here, on_ray = command(*asked).json, command(*asked, "--workers", 1).json
    assert on_ray == here
    assert [rewrite["by"] for rewrite in here] == ["model", *["teacher"] * 5]
    assert sorted(api.answered) == sorted(TEXTS[1:] * 2)
