"""The speed of `english` and of the judge, on one core.

OMP_NUM_THREADS=1 python -m benchmarks.english
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import raytst
from raytst.quality.ratings import ratings
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Engine
from raytst.rewriter.records import Request

SENTENCES = 96
COMMAND = ["transfer", "english", "--to", "polite", "Send me the receipt."]


def rate(work: Callable[[], object], count: int) -> float:
    started = time.process_time()
    work()
    return count / (time.process_time() - started)


def first_rewrite() -> float:
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "raytst", *COMMAND], check=True, capture_output=True)
    return time.monotonic() - started


def main() -> None:
    engine = Engine.load("english", "cpu")
    engine.warm_up()
    cases = [rating.case for rating in ratings() if rating.split != "train"]
    cases = [case for case in cases if case.to in raytst.english.STYLES]
    sources = list(dict.fromkeys((case.source, case.to) for case in cases))
    sources, cases = sources[:: len(sources) // SENTENCES], cases[:: len(cases) // 400]
    requests, model = [Request(*source) for source in sources], engine.model
    prompts = [model.prompter.prompt_ids(to, text) for text, to in sources]
    rates = {
        "CTranslate2 alone": rate(lambda: model.search(prompts, 4, 128), len(sources)),
        "with protection": rate(lambda: engine.candidates(requests), len(sources)),
        "judged and ranked": rate(lambda: engine.rewrite(requests), len(sources)),
        "the judge alone": rate(
            lambda: Rewriter(engine).assess(*zip(*cases, strict=True)), len(cases)
        ),
    }
    for name, value in rates.items():
        print(f"{name}: {value:.1f} a CPU-second")
    print(f"first rewrite: {statistics.median(first_rewrite() for _ in range(3)):.1f} s")


if __name__ == "__main__":
    main()
