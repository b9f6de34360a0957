"""Made frozen.tar.xz. It is the record of how, and runs only with release 1's package:

git worktree add ../release1 83309f5
PYTHONPATH=../release1 python tests/release1/make.py
"""

import contextlib
import itertools
import json
import os
import shutil
import string
import tarfile
import tempfile
import threading
from pathlib import Path

import probes
import transformers

import raytst
from raytst.cluster.runtime import connect

THINGS = ["soup", "bread", "room", "staff", "view"]
WORDS = {"negative": ["awful", "dirty", "rude", "bland"], "positive": ["great", "lovely", "kind"]}
TEMPLATES = ["the {0} was {1} .", "we found the {0} {1} and the {2} {3} .", "we had {1} {0} ."]
COMMON = {"classifier_width": 6, "batch_size": 32, "dropout": 0, "dev_rows": 20}
COMMON |= {"precision": "float32", "checkpoint_every": 0, "max_tokens": 16}
SAMLM = COMMON | {"width": 12, "heads": 2, "feedforward": 16, "layers": 1, "epochs": 24}
SAMLM |= {"learning_rate": 0.01}
RACOLN = COMMON | {"embedding": 12, "content_width": 12, "style_width": 6, "epochs": 8}
EDITOR = COMMON | {"embedding": 12, "width": 16, "epochs": 24, "learning_rate": 0.02}
RUNS = {"samlm": SAMLM, "racoln": RACOLN | {"learning_rate": 0.01}, "editor": EDITOR}
MODELS = {
    "samlm-paper": ("samlm", "paper", SAMLM),
    "samlm-ensemble": ("samlm", "fast", SAMLM | {"variant": "ensemble"}),
    "racoln-paper": ("racoln", "paper", RACOLN | {"epochs": 20, "transfer_rate": 0.02}),
    "editor-encoder": ("editor", "fast", EDITOR | {"encoder": "encoder", "encoder_rate": 0.01}),
}


def write_corpus(folder):
    folder.mkdir()
    for style, words in WORDS.items():
        fillings = itertools.product(TEMPLATES, THINGS, words, THINGS, words)
        lines = [template.format(*parts) + "\n" for template, *parts in fillings][::3]
        for split, part in (("train", lines), ("dev", lines[1::17]), ("test", lines[2::19])):
            (folder / f"{split}.{style}").write_text("".join(part))


def write_encoder(folder):
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *THINGS]
    pieces += itertools.chain(*WORDS.values())
    sizes = {"hidden_size": 12, "intermediate_size": 8, "max_position_embeddings": 64}
    config = transformers.BertConfig(
        vocab_size=len(pieces), num_hidden_layers=1, num_attention_heads=2, **sizes
    )
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces))


def copy_when_half_done(run, job):
    """Keeps the run as a crash would have left it, half-way through the training in `job`."""

    def watch():
        while not threading.Event().wait(0.01):
            with contextlib.suppress(OSError, IndexError):  # too early, or a file was replaced
                progress = json.loads(Path(run, job, "metrics.jsonl").read_text().splitlines()[-1])
                if progress["step"] > progress["steps"] / 2:
                    shutil.rmtree(f"{run}-interrupted", ignore_errors=True)
                    skipped = shutil.ignore_patterns(".draft*", "ray-t*")
                    return shutil.copytree(run, f"{run}-interrupted", ignore=skipped)

    threading.Thread(target=watch, daemon=True).start()


def make():
    write_corpus(Path("corpus"))
    write_encoder(Path("encoder"))
    with connect():
        for method, settings in RUNS.items():
            copy_when_half_done(method, "")
            raytst.train("corpus", method, method=method, settings=settings, workers=1)
        for name, (method, preset, settings) in MODELS.items():
            raytst.train(
                "corpus", "run", method=method, preset=preset, settings=settings, workers=1
            )
            shutil.move("run/model", name)
            shutil.rmtree("run")
        copy_when_half_done("sweep", "")
        raytst.sweep("corpus", "sweep", methods="samlm", trials=2, settings=SAMLM, workers=1)
    shutil.rmtree("encoder")
    record = {
        "settings": RUNS,
        "answers": {name: probes.answers(name) for name in (*RUNS, *MODELS, "sweep")},
        "reports": {name: probes.report(name) for name in (*RUNS, "sweep", "samlm-interrupted")},
        "surface": probes.surface("corpus", "editor"),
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
