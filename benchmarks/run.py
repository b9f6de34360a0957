"""Measure raytst's training and transfer beside a plain baseline. Needs no Ray.

    python benchmarks/run.py CORPUS [--json]

Both sides have the paper's sizes, the same sentences and the same threads, and take turns. It
uses a GPU if there is one. benchmarks/overheads.py measures what Ray and start-up cost.
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import contenders as c
from benchmarks.timing import Side, compare, product_rate
from raytst.corpus.corpus import Corpus
from raytst.training.precision import best_device, choose_dtype


def measure(corpus: Corpus, rounds: int, threads: int, only: list[str]) -> dict[str, Any]:
    device = best_device()
    dtype, scale = choose_dtype("auto", device), 8 if device.type == "cuda" else 1
    torch.set_num_threads(threads)
    rates = {kind: product_rate(kind, device) for kind in {torch.float32, dtype}}
    peaks = {"baseline": rates[torch.float32], "raytst": rates[dtype]}
    training = {
        "baseline": Side(c.baseline_training, threads),
        "raytst": Side(c.raytst_training, threads),
    }
    transfer = {
        "baseline": Side(c.baseline_transfer, threads),
        "raytst": Side(c.raytst_transfer, threads),
    }
    scaling = {"one worker": Side(c.raytst_training), "two workers": Side(c.raytst_training, 1, 2)}
    samlm = c.Workload.of(corpus, "samlm", 6 * scale)
    cases = {
        "racoln_train": (training, lambda: c.Workload.of(corpus, "racoln", 4 * scale)),
        "samlm_train": (training, lambda: samlm),
        "samlm_train_loss_everywhere": (training, lambda: _with_loss_everywhere(samlm)),
        "samlm_transfer": (transfer, lambda: samlm),
        "ddp_scaling": (scaling, lambda: samlm),
        "ddp_ceiling": (scaling | {"two workers": Side(c.training_apart, 1, 2)}, lambda: samlm),
    }
    if (torch.cuda.device_count() or os.cpu_count() or 1) < 2:
        del cases["ddp_scaling"], cases["ddp_ceiling"]

    results, ratios = {}, {}
    for name, (sides, work) in cases.items():
        if only and name not in only:
            continue
        print(f"Measuring {name}", file=sys.stderr)
        results[name] = compare(sides, work(), rounds)
        for side, figures in results[name].items():
            if device.type == "cuda":
                del figures["gflops"]  # torch cannot count the work of cuDNN's recurrent layers
            elif side in peaks:
                figures["share_of_peak"] = round(figures["gflops"] / peaks[side], 2)
        slow, fast = (figures["median"] for figures in results[name].values())
        ratios[name] = round(fast / slow, 2)
    machine = {
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "threads": threads,
        "precision": str(dtype).removeprefix("torch."),
        "peak_gflops": peaks,
        "torch": torch.__version__,
    }
    return {"machine": machine, "sentences_a_second": results, "ratios": ratios}


def _with_loss_everywhere(work: c.Workload) -> c.Workload:
    model = type(work.model)(
        work.model.settings.model_copy(update={"loss_at": "everywhere"}),
        work.model.vocabulary,
        work.model.styles,
    )
    return replace(work, model=model)


def show(report: dict[str, Any]) -> None:
    print(report["machine"])
    for name, sides in report["sentences_a_second"].items():
        print(f"\n{name}: {report['ratios'][name]}x")
        for side, found in sides.items():
            work = f", {found['gflops']} GFLOP/s" if "gflops" in found else ""
            if "share_of_peak" in found:
                work += f", {found['share_of_peak']:.0%} of the peak"
            print(
                f"  {side:12}{found['median']:8.1f} sentences/s ({found['low']:.1f} to "
                f"{found['high']:.1f}), {found['peak_mb']} MB{work}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1, help="of each side")
    parser.add_argument("--only", action="append", default=[], metavar="KEY")
    args = parser.parse_args()
    report = measure(Corpus(args.corpus), args.rounds, args.threads, args.only)
    print(json.dumps(report)) if args.json else show(report)


if __name__ == "__main__":
    main()
