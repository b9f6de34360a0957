"""Reproduce both papers, and write the table of their claims to OUT/claims.md.

ray job submit -- python jobs/reproduce.py [NAME]... [--out OUT] [--corpora FOLDER] [--config FILE]

Without --config, the models have the papers' full size and schedule, which wants GPUs. Run the
same command again to resume. The corpora are downloaded, unless FOLDER has one of that name.
In FILE, a section named for an experiment, such as `snli`, replaces the others in all its seeds.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.claims import table_of_claims
from benchmarks.papers import EXPERIMENTS
from raytst.cluster.runtime import connect
from raytst.console import note
from raytst.errors import RaytstError, unknown
from raytst.runs.config import read_config
from raytst.storage import Location


def reproduce(names: list[str], out: Location, corpora: Path | None, config: str | None) -> str:
    for name in {*names} - EXPERIMENTS.keys():
        raise unknown("experiment", name, list(EXPERIMENTS))
    given, scores = read_config(config), out / "scores"
    with connect():
        for name in names or EXPERIMENTS:
            if not (file := scores / f"{name}.json").exists():
                note(f"Experiment {name}")
                corpus = EXPERIMENTS[name].corpus
                path = corpora / corpus if corpora and (corpora / corpus).exists() else corpus
                own = given.get(name.rpartition("-")[0], given)
                file.write_json(EXPERIMENTS[name].scores(str(path), out / name, own))
    (out / "claims.md").write_bytes((table := table_of_claims(scores)).encode())
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {', '.join(EXPERIMENTS)}")
    parser.add_argument("--out", type=Location.of, default="runs/papers")
    parser.add_argument("--corpora", type=Path)
    parser.add_argument("--config", help="settings over the presets, in sections by method")
    try:
        print(reproduce(**vars(parser.parse_args())))
    except RaytstError as error:
        sys.exit(f"error: {error}")
