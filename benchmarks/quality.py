"""Fit the quality estimate's calibration, and check it. docs/quality.md has the figures.

    python benchmarks/quality.py fit --data FOLDER --models FOLDER
    python benchmarks/quality.py people --data FOLDER --models FOLDER

--data holds the CORPORA, and people's ratings in ratings/. --models holds a model with the estimate
for each of yelp, restaurant, detox and shakespeare. `fit` reads the blind, model-labelled ratings
of dev rewrites in ratings.jsonl, and writes raytst/quality/calibration.json.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import raytst
from raytst.api import open_corpus, options_of
from raytst.corpus.splits import text_key
from raytst.quality import calibration
from raytst.quality.calibration import BIAS, Calibration, agreement, held_out
from raytst.quality.estimate import QUESTIONS, Case
from raytst.storage import Location
from raytst.text.edits import Edit, apply_edits

RATINGS = Path(__file__).with_name("ratings.jsonl")
# Each corpus's place in --data, how it is read, and the model that judges its rewrites.
CORPORA = {
    "yelp": ("corpora/yelp", {}, "yelp"),
    "amazon": ("corpora/amazon", {}, "yelp"),
    "imdb": ("corpora/imdb", {}, "yelp"),
    "emotion": ("corpora/emotion", {}, "yelp"),
    "restaurant": ("user-files/Restaurant_Reviews.tsv", {}, "restaurant"),
    "detox": ("corpora/detox", {}, "detox"),
    "detox-pairs": ("corpora/detox-pairs", {"pairs": "toxic,neutral"}, "detox"),
    "shakespeare": ("corpora/shakespeare", {"pairs": "modern,original"}, "shakespeare"),
}
FEATURES = {
    "style": "target_style other_style source_in_target opposed reversal contradicted_if_opposed "
    "added added_share similarity_in_reversal",
    "meaning": "entailed mutually_entailed point_lost_in_reversal reversal similarity "
    "similarity_in_reversal dropped_in_reversal added_share content_added_in_reversal "
    "faults_in_kept_wording shorter length",
    "language": "source_faults more_faults fault_at_edit surprise_at_edit worst_surprise added "
    "similarity shorter length",
}
SPREAD, FOLDS, BAR = 1.0, 5, 0.7


def rated_rewrites(data: Path) -> list[dict]:
    """A rating names a dev row by its place. Without edits, it is of that row's own rewrite."""
    ratings = [json.loads(line) for line in RATINGS.read_text().splitlines()]
    for name, (path, reading, _) in CORPORA.items():
        dev = [row for row in open_corpus(data / path, **reading).rows() if row.split == "dev"]
        for rating in (rating for rating in ratings if rating["corpus"] == name):
            row, edits = dev[rating["line"]], [Edit(*edit) for edit in rating.get("edits", ())]
            rewrite = apply_edits(row.text, edits) if "edits" in rating else row.rewrite
            rating |= {"source": row.text, "rewrite": rewrite}
    return ratings


def measured(ratings: list[dict], models: Path) -> tuple[list[dict], dict[str, np.ndarray]]:
    """The ratings that are no copies, and their features. A style that is new has no label."""
    kept, parts, seconds = [], [], 0.0
    for judge in dict.fromkeys(judge for *_, judge in CORPORA.values()):
        own = [rating for rating in ratings if CORPORA[rating["corpus"]][2] == judge]
        estimator = raytst.load(models / judge)._engine.estimator
        places = {style: place for place, style in enumerate(estimator.styles)}
        started = time.process_time()
        rows, features = estimator.features(
            [Case(r["source"], r["rewrite"], places.get(r["to"])) for r in own]
        )
        seconds += time.process_time() - started
        unstyled = {"style": np.nan}
        kept += [
            own[r] | {"judge": judge} | ({} if own[r]["to"] in places else unstyled) for r in rows
        ]
        parts.append(features)
    print(
        f"{len(kept):,} of {len(ratings):,} are no copies; {len(kept) / seconds:.1f} a CPU-second"
    )
    return kept, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def fit(data: Path, models: Path) -> None:
    ratings, features = measured(rated_rewrites(data), models)
    labels = {question: np.array([r[question] for r in ratings], float) for question in QUESTIONS}
    labels["usable"] = np.prod([*labels.values()], axis=0)
    blank = Calibration({q: dict.fromkeys([BIAS, *FEATURES[q].split()], 0.0) for q in QUESTIONS})
    judges = np.array([rating["judge"] for rating in ratings])
    systems = np.array([f"{rating['judge']}, {rating['system']}" for rating in ratings])
    sources = np.array([text_key(rating["source"]) % FOLDS for rating in ratings])
    for title, folds, groups in (("source", sources, systems), ("corpus", judges, judges)):
        print(f"\nEach {title} held out of its fit:")
        chances = held_out(blank, features, labels, folds, SPREAD)
        for question in QUESTIONS:
            known = ~np.isnan(labels[question])
            print(question, agreement(chances[question][known], labels[question][known]))
        styled = ~np.isnan(labels["usable"])
        for group in ("all", *np.unique(groups[styled])):
            chosen = styled & ((groups == group) | (group == "all"))
            print(group, summary(chances["usable"][chosen], labels["usable"][chosen]))
    fitted = blank.refitted(features, labels, SPREAD)
    Path(calibration.__file__).with_name("calibration.json").write_bytes(fitted.save())


def summary(chances: np.ndarray, usable: np.ndarray) -> str:
    passed = chances >= BAR
    auc = roc_auc_score(usable, chances) if 0 < usable.mean() < 1 else np.nan
    return (
        f"n {len(usable)}, rated {usable.mean():.0%}, estimated {chances.mean():.0%}, "
        f"AUC {auc:.3f}; at {BAR}, {usable[passed].sum() / max(1, passed.sum()):.0%} usable, "
        f"and {usable[passed].sum() / max(1, usable.sum()):.0%} of the usable pass"
    )


def people(data: Path, models: Path) -> None:
    """Spearman's correlation with people's ratings, which no fit sees."""
    for name, judge in (("detox", "detox"), ("six-styles", "yelp")):
        table = options_of().open(Location.of(data / f"ratings/{name}.csv"), labelled=False)
        rows = [dict(zip(table.columns, cells, strict=True)) for _, cells in table.rows()]
        sides = ([row[side] for row in rows] for side in ("source", "rewrite"))
        found = raytst.load(models / judge).assess(*sides)
        for question, column in (("meaning", "meaning"), ("language", "fluency")):
            if column in table.columns:
                pairs = [
                    (getattr(q, question), float(r[column]))
                    for q, r in zip(found, rows, strict=True)
                    if q
                ]
                print(f"{name}, {question}: {spearmanr(pairs).statistic:.3f} on {len(pairs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["fit", "people"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    {"fit": fit, "people": people}[arguments.step](arguments.data, arguments.models)


if __name__ == "__main__":
    main()
