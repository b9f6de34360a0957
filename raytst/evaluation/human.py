"""Blind rating sheets for both papers' human evaluations, and their results."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from raytst.corpus.columns import Columns, normal_label
from raytst.errors import UserError, import_extra, quoted, unknown
from raytst.evaluation.items import Item, plain
from raytst.storage import Location
from raytst.tables.reading import open_table
from raytst.tables.table import cell_text
from raytst.tables.writing import text_sink, write_delimited

KEY = "key.json"
QUESTIONS: dict[str, Mapping[str, Sequence[str]]] = {
    "scores": dict.fromkeys(("style", "content", "fluency"), ("1", "2", "3", "4", "5")),
    "ab": {"better": ("a", "b", "both good", "both bad")},
}
_INSTRUCTIONS = {
    "scores": "Score each rewrite from 1 (very bad) to 5 (very good) on:\n"
    "  style    it has the target style\n  content  it keeps the rest of the source's meaning\n"
    "  fluency  it reads well\n",
    "ab": "Say which rewrite better gives the source the target style while keeping the rest.\n"
    "In the column `better`, write: a, b, both good, or both bad.\n",
}


def write_sheets(
    folder: Location,
    items: Sequence[Item],
    outputs: Mapping[str, Sequence[str]],
    protocol: str,
    sentences: int,
    raters: int,
    seed: int | None,
) -> None:
    """All text is cased and spaced alike, so that raters cannot recognise a system."""
    if protocol not in QUESTIONS:
        raise unknown("protocol", protocol, QUESTIONS)
    if protocol == "ab" and len(outputs) != 2:
        raise UserError(f"the ab protocol compares two systems, not {len(outputs)}. Give two.")
    if folder.exists():
        raise UserError(f"{folder}: exists, and may hold ratings. Choose a new --out.")
    chance, names = random.Random(seed), list(outputs)
    tasks = [
        (row, systems)
        for row in chance.sample(range(len(items)), min(sentences, len(items)))
        for systems in ([chance.sample(names, 2)] if protocol == "ab" else [[n] for n in names])
    ]
    chance.shuffle(tasks)
    has_context = any(item.context for item in items)
    header = ["id", *["context"] * has_context, "source", "target style"]
    header += ["a", "b"] if protocol == "ab" else ["rewrite"]
    lines, key = [], {}
    for number, (row, systems) in enumerate(tasks, 1):
        item = items[row]
        key[str(number)] = {"systems": systems, "direction": f"{item.style} -> {item.target}"}
        shown = [*[item.context] * has_context, plain(item.text), item.target]
        rewrites = [plain(outputs[name][row]) for name in systems]
        lines.append([number, *shown, *rewrites, *[""] * len(QUESTIONS[protocol])])

    with folder.staged(last=KEY) as draft:
        draft.mkdir()
        for rater in range(1, raters + 1):
            with text_sink(draft / f"rater-{rater}.csv", False, "utf-8-sig") as sink:
                order = chance.sample(lines, len(lines))
                write_delimited(sink, [[*header, *QUESTIONS[protocol]], *order])
        (draft / "instructions.txt").write_text(_INSTRUCTIONS[protocol])
        Location.of(draft / KEY).write_json({"protocol": protocol, "tasks": key})


def read_sheets(folder: Location) -> dict[str, Any]:
    key = (folder / KEY).read_json()
    questions, tasks = QUESTIONS[key["protocol"]], key["tasks"]
    sheets = [file for file in folder.children() if file.name.startswith("rater-")]
    # answers[question][rater, task] is the index of the answer among the allowed ones.
    answers = {question: np.full((len(sheets), len(tasks)), np.nan) for question in questions}
    for rater, sheet in enumerate(sheets):
        for task, question, index in _answers(sheet, questions, len(tasks)):
            answers[question][rater, task] = index
    if all(np.isnan(table).all() for table in answers.values()):
        raise UserError(f"{folder}: no sheet named rater-* has an answer yet. Fill them in first.")

    is_ab = key["protocol"] == "ab"
    if is_ab:  # recode "a" and "b" as the same system in every task
        names = sorted(tasks["1"]["systems"])
        swapped = np.array([task["systems"] != names for task in tasks.values()])
        votes = answers["better"]
        answers["better"] = np.where(swapped & (votes < 2), 1 - votes, votes)
    return {
        "protocol": key["protocol"],
        "raters": len(sheets),
        "blank": int(sum(np.isnan(table).sum() for table in answers.values())),
        "rows": _majorities(answers["better"], tasks) if is_ab else _means(answers, tasks),
        "alpha": {
            q: alpha(table, "nominal" if is_ab else "ordinal") for q, table in answers.items()
        },
    }


def _answers(
    sheet: Location, questions: Mapping[str, Sequence[str]], tasks: int
) -> Iterator[tuple[int, str, int]]:
    table = open_table(sheet, ["id", *map(str.lower, questions)])
    columns = {name: Columns(table).named(name) for name in ("id", *questions)}
    seen = set()
    for line, cells in table.rows():
        row = {
            n: normal_label(cell_text(cells[c])) if c < len(cells) else ""
            for n, c in columns.items()
        }
        if not any(row.values()):
            continue
        if not (row["id"].isdecimal() and 1 <= int(row["id"]) <= tasks) or row["id"] in seen:
            raise UserError(f"{sheet}, line {line}: the id is unknown or repeated. Restore it.")
        seen.add(row["id"])
        for question, allowed in questions.items():
            if row[question] in allowed:
                yield int(row["id"]) - 1, question, allowed.index(row[question])
            elif row[question]:
                raise UserError(
                    f"{sheet}, line {line}: {question} is {row[question]!r}. "
                    f"Write one of {quoted(allowed)}."
                )


def _means(answers: dict[str, np.ndarray], tasks: dict[str, Any]) -> list[dict[str, Any]]:
    systems = np.array([task["systems"][0] for task in tasks.values()])
    rows = []
    for system in map(str, np.unique(systems)):
        row: dict[str, Any] = {"system": system}
        for question, table in answers.items():
            given = table[:, systems == system]
            row[question] = (
                None if np.isnan(given).all() else round(1 + float(np.nanmean(given)), 3)
            )
        rows.append(row)
    return rows


def _majorities(votes: np.ndarray, tasks: dict[str, Any]) -> list[dict[str, Any]]:
    outcomes = [*sorted(tasks["1"]["systems"]), "both good", "both bad", "no agreement"]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for column, task in zip(votes.T, tasks.values(), strict=True):
        if cast := [int(vote) for vote in column if not np.isnan(vote)]:
            top, count = Counter(cast).most_common(1)[0]
            counts[task["direction"]][outcomes[top if 2 * count > len(cast) else -1]] += 1
    return [{"direction": d} | {o: counts[d][o] for o in outcomes} for d in sorted(counts)]


def alpha(answers: np.ndarray, level: str) -> float | None:
    """Krippendorff's alpha of [raters, tasks], or None where it is undefined."""
    shared = answers[:, (~np.isnan(answers)).sum(0) > 1]
    if len(np.unique(shared[~np.isnan(shared)])) < 2:
        return None
    library = import_extra("krippendorff", "research")
    return round(float(library.alpha(shared, level_of_measurement=level)), 4)
