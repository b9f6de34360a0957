"""The package as a user gets it: outside the checkout, with nothing but what was installed."""

import json
import os
import subprocess
import sys

import pytest

from tests.toys import ROOT

pytestmark = pytest.mark.slow


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments, "--no-deps"], check=True)


def files(folder):
    return {
        path.relative_to(folder)
        for path in (folder / "raytst").rglob("*.*")
        if path.suffix != ".pyc"
    }


def test_a_wheel_has_every_file_and_runs_the_demo(tmp_path):
    pip("wheel", ROOT, "--no-build-isolation", "--wheel-dir", tmp_path)
    pip("install", *tmp_path.glob("*.whl"), "--target", tmp_path / "site")
    assert files(tmp_path / "site") == files(ROOT)
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        "text": True,
    }
    where = subprocess.check_output(
        [sys.executable, "-c", "import raytst; print(raytst)"], **options
    )
    assert str(tmp_path / "site") in where

    demo = [tmp_path / "site" / "bin" / "raytst", "demo"]
    output = subprocess.check_output(demo, stderr=subprocess.STDOUT, **options)
    print(output)
    assert all(word in output for word in ("synthetic", "samlm", "racoln", "(copy the input)"))
    assert "The model will have no judge" not in output  # it never asked for that download
    for method in ("samlm", "racoln"):
        card = json.loads((tmp_path / "runs/demo" / method / "model/model.json").read_text())
        assert card["dev"]["joint"] > 20, method
    subprocess.run(
        [tmp_path / "site" / "bin" / "raytst", "report", "runs/demo"], check=True, **options
    )
    assert "Content and style spaces of racoln" in (tmp_path / "runs/demo/report.html").read_text()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_install_from_git_has_the_pages_too(tmp_path):
    pip("install", f"git+file://{ROOT}", "--no-build-isolation", "--target", tmp_path)
    names = {str(path) for path in files(tmp_path)}
    assert {"raytst/serving/page.html", "raytst/report/template.html"} <= names
    assert (tmp_path / "bin" / "raytst").exists()
