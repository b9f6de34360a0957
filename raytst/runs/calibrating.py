"""Give a finished model a judge, or fit its judge to a team's reviews."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from raytst.console import progress_bars, warn
from raytst.corpus.corpus import Corpus
from raytst.corpus.pairs import UNNAMED
from raytst.corpus.splits import text_key
from raytst.errors import UserError, quoted
from raytst.evaluation.items import rewrite_items, with_targets
from raytst.evaluation.usable import DEV_SENTENCES, dev_share
from raytst.files.ratings import Rated, Sheet
from raytst.model_folder import (
    JUDGE,
    Card,
    check_files,
    copy_method_files,
    judge_folder,
    load_model,
    read_card,
    write_model,
)
from raytst.quality import calibration
from raytst.quality.adaptation import adapted
from raytst.quality.base import Case
from raytst.quality.judge import LearntJudge, is_copy
from raytst.quality.profile import Profile, logit, sigmoid
from raytst.rewriter import Rewriter
from raytst.rewriter.engine import Engine, no_judge
from raytst.runs.judging import starting_judge
from raytst.storage import Location
from raytst.training.precision import best_device

_LEAST = 5  # reviews of each kind
_FOLDS = 5


def calibrate(
    model: Location, ratings: Sheet | None, corpus: Corpus | None, out: Location
) -> dict[str, Any]:
    folder, card = read_card(model)
    if out.exists():
        raise UserError(f"{out}: exists, and is not overwritten. Choose a new --out.")
    if not (ratings or corpus):
        raise UserError("give RATINGS to fit the judge to, or --corpus to add a judge.")
    check_files(folder, card)
    reviewed = _reviewed(ratings) if ratings else []
    source = judge_folder(folder, card) or (starting_judge(corpus) if corpus else no_judge(model))
    judge = LearntJudge.load(source, best_device())
    result: dict[str, Any] = {"path": out.uri}
    if corpus:
        judge = replace(judge, profile=_adapted_to(corpus, card, judge))
    if ratings:
        judge, figures = _fitted(judge, reviewed, ratings)
        result |= figures
    dev = {name: score for name, score in card.dev.items() if name != "usable"}
    dev |= _on_dev(folder, judge, corpus) if corpus and not card.settings.get("learn_all") else {}

    def write(draft: Path) -> None:
        copy_method_files(folder, card, draft)
        source.copy_to(Location.of(draft / JUDGE))
        judge.profile.save(draft / JUDGE)

    write_model(card.model_copy(update={"dev": dev, "shipped_judge": False}), write, out)
    return result | {"dev": dev}


def _adapted_to(corpus: Corpus, card: Card, judge: LearntJudge) -> Profile:
    absent = [style for style in card.styles if style not in (*corpus.styles, UNNAMED)]
    if absent and not (card.shipped_judge and {*corpus.styles} & {*card.styles}):
        raise UserError(
            f"{corpus.name}: lacks the model's styles {quoted(absent)}. Give the corpus and the "
            "--style flags that it was trained with."
        )
    corpus.check_trainable()
    examples = {
        style: {row.text for row in corpus.rows() if (row.style, row.split) == (style, "train")}
        for style in corpus.styles
    }
    with progress_bars() as show:
        return adapted(judge, examples, show)


def _on_dev(folder: Location, judge: LearntJudge, corpus: Corpus) -> dict[str, float]:
    model = load_model(folder, best_device())[0]
    model.defer_to_judge()
    rewriter = Rewriter(Engine(model, judge))
    rows = sorted((r for r in corpus.rows() if r.split == "dev"), key=lambda r: text_key(r.text))
    items = with_targets(rows, [s for s in rewriter.targets if s in corpus.styles])[:DEV_SENTENCES]
    return dev_share(judge, items, rewrite_items(rewriter, items)) if items else {}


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


def _fitted(
    judge: LearntJudge, rows: list[Rated], sheet: Sheet
) -> tuple[LearntJudge, dict[str, Any]]:
    """Rewrites of one source share a fold, so the figures `after` are of unseen sources."""
    cases = [(Case(row.source, row.rewrite, row.to), row) for row in rows]
    cases = [(case, row) for case, row in cases if judge.can_read(case) and not is_copy(case)]
    if len(cases) < len(rows):
        warn(f"{len(rows) - len(cases)} rows are left out: copies, empty, long or not English")
    _check_enough(rows := [row for _, row in cases], sheet)
    folds = np.unique([text_key(row.source) for row in rows], return_inverse=True)[1] % _FOLDS
    if not folds.any():
        raise UserError(f"{sheet.file}: has only one source. Review rewrites of about 100.")
    readings, approved = (
        judge.read([case for case, _ in cases]),
        np.array([r.approved for r in rows]),
    )
    reviews = calibration.Reviews(
        readings.features.astype(float), logit(readings.usable), approved, folds
    )
    before = sigmoid(reviews.odds + judge.profile.strictness(reviews.features))
    figures = {
        "ratings": len(rows),
        "before": calibration.agreement(before, approved),
        "after": calibration.agreement(calibration.held_out(reviews), approved),
    }
    profile = replace(judge.profile, strictness=calibration.fitted(reviews))
    return replace(judge, profile=profile), figures
