"""Time commands and the editor beside a checkout of another release. The two take turns.

    python benchmarks/beside.py CHECKOUT EDITOR SENTENCES --to STYLE [--only KEY]...

EDITOR is a model that both can open, and SENTENCES a text file of another style. Prints JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent.parent.resolve()
sys.path.insert(0, str(HERE))

from benchmarks.timing import summary, timed  # noqa: E402

ROUNDS = 3
LEAST = ("max_steps=1", "classifier_epochs=0.01", "dev_rows=2", "steer_marker=false")
REWRITE = """
import json, sys, time, torch, raytst
torch.set_num_threads(1)
model, file, to = sys.argv[1:]
rewriter, texts = raytst.load(model), open(file).read().splitlines()[:520]
rewriter.transfer(texts[:20], to)
started = time.process_time()
answers = [rewrite.text for rewrite in rewriter.transfer(texts[20:], to)]
print(json.dumps([len(answers) / (time.process_time() - started), answers]))
"""


def python(checkout: Path, *arguments: str, **variables: str) -> bytes:
    environment = os.environ | variables | {"PYTHONPATH": str(checkout)}
    line = [sys.executable, *arguments]
    return subprocess.check_output(line, cwd=checkout, env=environment, stderr=subprocess.DEVNULL)


def seconds(checkout: Path, *arguments: str) -> float:
    """Of a command that makes a run, with an empty cache."""
    with tempfile.TemporaryDirectory() as scratch:
        line = (*arguments, "--out", f"{scratch}/run")
        return timed(lambda: python(checkout, *line, RAYTST_CACHE=f"{scratch}/cache"))[1]


def compared(turns: list[list[float]]) -> dict[str, Any]:
    ours, theirs = map(summary, zip(*turns, strict=True))
    return {"ours": ours, "theirs": theirs, "ratio": round(ours["median"] / theirs["median"], 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkout", "editor", "sentences"):
        parser.add_argument(name, type=os.path.abspath)
    parser.add_argument("--to", required=True)
    parser.add_argument("--only", action="append", metavar="KEY")
    args = parser.parse_args()
    sides = HERE, Path(args.checkout)

    def command(*line: str) -> dict[str, Any]:
        return compared([[seconds(side, *line) for side in sides] for _ in range(ROUNDS)])

    def editor() -> dict[str, Any]:
        line = "-c", REWRITE, args.editor, args.sentences, args.to
        turns = [[json.loads(python(side, *line)) for side in sides] for _ in range(ROUNDS)]
        same = [a == b for a, b in zip(*(answers for _, answers in turns[0]), strict=True)]
        rates = compared([[rate for rate, _ in turn] for turn in turns])
        return rates | {"same_answers": sum(same), "sentences": len(same)}

    train = "-m", "raytst", "train", "demo", *(f"--set={setting}" for setting in LEAST)
    cases = {
        "fixed_seconds": lambda: command(*train),
        "sweep_seconds": lambda: command("jobs/sweep.py"),
        "editor_sentences_a_cpu_second": editor,
    }
    for name in args.only or cases:
        print(json.dumps({name: cases[name]()}), flush=True)


if __name__ == "__main__":
    main()
