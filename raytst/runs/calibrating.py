"""Give a finished model the quality estimate, or fit that to a team's ratings."""

from functools import partial
from typing import Any

import numpy as np

from raytst.console import progress_bars, warn
from raytst.corpus.corpus import Corpus
from raytst.corpus.splits import text_key
from raytst.errors import UserError, quoted
from raytst.evaluation.items import rewrite_items, with_targets
from raytst.evaluation.usable import DEV_SENTENCES, dev_share
from raytst.files.ratings import Rated, Sheet
from raytst.model_folder import Card, read_card, read_files, save_files
from raytst.quality import judges
from raytst.quality.calibration import agreement, held_out
from raytst.quality.estimate import Case
from raytst.quality.estimator import CALIBRATION, Estimator, adapted, missing
from raytst.rewriter import Rewriter
from raytst.storage import Location
from raytst.training.precision import best_device

_LEAST = 5  # ratings of each kind
_FOLDS = 5
_SPREAD = 0.25  # a hundred ratings can show a team's strictness, but hardly reweigh the features


def calibrate(
    model: Location, ratings: Sheet | None, corpus: Corpus | None, out: Location
) -> dict[str, Any]:
    folder, card = read_card(model)
    if out.exists():
        raise UserError(f"{out}: exists, and is not overwritten. Choose a new --out.")
    if not (ratings or corpus):
        raise UserError("give RATINGS to fit the estimate to, or --corpus to add the estimate.")
    if not (corpus or card.has_quality):
        missing(model)
    reviewed = _reviewed(ratings) if ratings else []
    own = read_files(folder, card)
    files = _adapted_to(corpus, card) if corpus else read_files(folder, card, quality=True)
    result: dict[str, Any] = {"path": out.uri}
    estimator = Estimator(files, card.styles, best_device())
    if ratings:
        result |= _refit(estimator, reviewed, ratings)
        files[CALIBRATION] = estimator.calibration.save()
    dev = {name: score for name, score in card.dev.items() if name != "usable"}
    if corpus:
        dev |= _on_dev(Rewriter.load(folder), estimator, corpus)
    save_files(card.model_copy(update={"dev": dev}), own, files, out)
    return result | {"dev": dev}


def _adapted_to(corpus: Corpus, card: Card) -> dict[str, bytes]:
    if absent := [style for style in card.styles if style not in corpus.styles]:
        raise UserError(
            f"{corpus.name}: lacks the model's styles {quoted(absent)}. Give the corpus and the "
            "--style flags that it was trained with."
        )
    corpus.check_trainable()
    judges.check_available(corpus)
    texts = (
        (row.text for row in corpus.rows() if (row.style, row.split) == (style, "train"))
        for style in card.styles
    )
    files = judges.fetch()
    with progress_bars() as show:
        return files | adapted(files, texts, best_device().type, show)


def _on_dev(rewriter: Rewriter, estimator: Estimator, corpus: Corpus) -> dict[str, float]:
    rows = sorted((r for r in corpus.rows() if r.split == "dev"), key=lambda r: text_key(r.text))
    items = with_targets(rows, rewriter.targets)[:DEV_SENTENCES]
    outputs = [rewrite.text for rewrite in rewrite_items(rewriter, items)]
    with progress_bars() as show:
        return dev_share(estimator, items, outputs, partial(show, "estimating")) if items else {}


def _reviewed(sheet: Sheet) -> list[Rated]:
    rows = [row for row in sheet.rows(reviewed=True) if row.approved is not None]
    _check_enough(rows, sheet)
    return rows


def _check_enough(rows: list[Rated], sheet: Sheet) -> None:
    approved = sum(bool(row.approved) for row in rows)
    if min(approved, len(rows) - approved) < _LEAST:
        raise UserError(
            f"{sheet.file}: approves {approved} rewrites and rejects {len(rows) - approved}, and "
            f"needs {_LEAST} of each. Review about 100, with yes or no in `approved`."
        )


def _refit(estimator: Estimator, rows: list[Rated], sheet: Sheet) -> dict[str, Any]:
    """Rewrites of one source share a fold, so the figures `after` are of unseen sources."""
    cases = [Case(row.source, row.rewrite, estimator.styles.index(row.to or "")) for row in rows]
    readable, features = estimator.features(cases)
    if len(readable) < len(rows):
        warn(f"{len(rows) - len(readable)} rows are left out: copies, empty, long or not English")
    _check_enough(rows := [rows[row] for row in readable], sheet)
    labels = {"usable": np.array([row.approved for row in rows], float)}
    folds = np.unique([text_key(row.source) for row in rows], return_inverse=True)[1] % _FOLDS
    if not folds.any():
        raise UserError(f"{sheet.file}: has only one source. Review rewrites of about 100.")
    prior = estimator.calibration
    before, after = prior.chances(features), held_out(prior, features, labels, folds, _SPREAD)
    estimator.calibration = prior.refitted(features, labels, _SPREAD)
    return {
        "ratings": len(rows),
        "before": agreement(before["usable"], labels["usable"]),
        "after": agreement(after["usable"], labels["usable"]),
    }
