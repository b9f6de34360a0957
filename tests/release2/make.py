"""Made frozen.tar.xz. It is the record of how, and runs only in a checkout of ba18a20:

git worktree add ../release2 ba18a20
PYTHONPATH=../release2 python tests/release2/make.py
"""

import contextlib
import json
import os
import shutil
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

from raytst.runs.course import Course
from tests.teaching.server import KEY, serving

import raytst
from raytst.cluster.runtime import connect
from raytst.training.loop import Loop
from tests import toy_judges, toy_pairs, toys

TEXTS = ["The soup was awful today.", "My bed was gross for Omar.", "The room was lousy at $12."]
TAUGHT = {"teacher": "samlm", "teacher_rows": 300, "max_steps": 150, "epochs": 2}


def train_generator():
    toy_pairs.write_table(Path("pairs.csv"), toy_pairs.PAIRS)
    settings = toy_pairs.QUICK | {"base": toy_pairs.write_base(Path("base"))}
    reading = {"pairs": "rude,polite", "to": "polite"}
    raytst.train("pairs.csv", "seq2seq", settings=settings, quality=False, workers=1, **reading)
    raytst.calibrate("seq2seq", corpus="pairs.csv", pairs="rude,polite", out="estimated")
    for name, every in (("strict", 10), ("lenient", 1)):
        rows = [
            (*pair, "polite", "yes" if row % every == 0 and row % 9 else "no")
            for row, pair in enumerate(toy_pairs.PAIRS[:150])
        ]
        toy_pairs.write_table(Path("sheet.csv"), rows, ("source", "rewrite", "to", "approved"))
        raytst.calibrate("estimated", "sheet.csv", out=name)
    Path("sheet.csv").unlink()
    adapters = settings | {"lora": 2, "checkpoint_every": 0}
    plan = toy_pairs.prepared("pairs.csv", "scratch", adapters, **reading)
    with contextlib.suppress(raytst.UserError), stopped("raytst.cluster.pipeline.fit"):
        raytst.train("pairs.csv", "lora-interrupted", settings=adapters, quality=False, **reading)
    train_half(plan.settings, "lora-interrupted")
    shutil.rmtree("scratch")


def stopped(target):
    return mock.patch(target, side_effect=raytst.UserError("stopped"))


def train_half(settings, out):
    """Leaves the checkpoint of a worker that died at its first validation."""
    import torch

    from raytst.runs.fitting import Job
    from raytst.runs.folder import Run
    from raytst.runs.plan import Plan
    from raytst.storage import Location

    run = Run(Location.of(out))
    with (
        contextlib.suppress(KeyboardInterrupt),
        mock.patch.object(Loop, "_validate", side_effect=KeyboardInterrupt),
    ):
        Job(Plan(run, "seq2seq", settings), run.folder).run(torch.device("cpu"), lambda *_: None)


def small(method, preset, values):
    """The teacher's settings, at a size that can be committed."""
    return raytst.methods.settings_for(method, preset, toys.SMALL.get(method, {}) | values)


def interrupt_taught_runs():
    """One run stops with the teacher's answers stored, and one in the student's training."""
    Path("corpus").mkdir()
    toys.write_corpus(Path("corpus"))
    settings = toy_pairs.QUICK | TAUGHT | {"base": "base", "checkpoint_every": 0}
    options = {"method": "seq2seq", "settings": settings, "quality": False, "workers": 1}
    with (
        contextlib.suppress(raytst.UserError),
        mock.patch.object(Course, "finish", side_effect=raytst.UserError("stopped")),
        mock.patch("raytst.runs.course.settings_for", small),
    ):
        raytst.train("corpus", "teacher-interrupted", **options)
    shutil.copytree("teacher-interrupted", "student-interrupted")
    with contextlib.suppress(raytst.UserError), stopped("raytst.cluster.pipeline.fit"):
        raytst.train("corpus", "student-interrupted", resume=True, **options)
    train_half(raytst.methods.settings_for("seq2seq", "fast", settings), "student-interrupted")


def store_answers():
    """An API answers 140 of 200 sources, and is then down."""
    kinder = dict(toy_pairs.PAIRS[:200])
    Path("rude.txt").write_text("".join(f"{text}\n" for text in kinder))
    os.environ["OPENAI_API_KEY"] = KEY
    with serving(lambda text: 503 if len(server.answered) >= 140 else kinder[text]) as server:
        options = {"teacher_model": "large", "describe": {"polite": "kind"}, "concurrency": 1}
        with contextlib.suppress(raytst.RaytstError):
            raytst.pairs("rude.txt", "answered.csv", teacher=server.url, **options)
    return server.answered


def make():
    os.environ["RAYTST_JUDGES"] = str(toy_judges.write_judges(Path("judges").resolve()))
    with connect():
        train_generator()
        interrupt_taught_runs()
        answered = store_answers()
    shutil.rmtree("judges")
    rewriter = raytst.load("seq2seq")
    record = {
        "info": rewriter.info,
        "rewrites": [rewrite.to_dict() for rewrite in rewriter.transfer(TEXTS, "polite")],
        "answered": answered,
    }
    Path("record.json").write_text(json.dumps(record))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("frozen.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for name in sorted(os.listdir()):
                tar.add(name, filter=anonymous)
