"""Find a judge for a teacher's pairs: the teacher's own estimate, or one adapted to the corpus."""

import itertools
from functools import partial

from raytst.console import progress_bars
from raytst.errors import UserError
from raytst.model_folder import read_card, read_files
from raytst.quality import judges
from raytst.quality.estimator import CALIBRATION, adapted
from raytst.teaching.lesson import Lesson
from raytst.teaching.teachers import Judge, ModelTeacher
from raytst.training.precision import best_device


def check_judge(lesson: Lesson) -> None:
    """Before a teacher is paid."""
    if not _own_judge(lesson):
        judges.check_available(lesson.selection.corpus)


def judge_for(lesson: Lesson) -> Judge:
    """A style that the corpus lacks is learnt from the teacher's rewrites."""
    if judge := _own_judge(lesson):
        return judge
    selection, folder = lesson.selection, lesson.journal.folder / "quality"
    styles = list(dict.fromkeys([*selection.corpus.styles, *selection.targets]))
    if not (folder / CALIBRATION).exists():
        texts = [_examples(lesson, style) for style in styles]
        files = judges.fetch()
        with progress_bars() as show:
            files |= adapted(files, texts, best_device().type, show)
        folder.write_files(dict(sorted(files.items(), key=lambda file: file[0] == CALIBRATION)))
    return Judge(folder.read_files, styles)


def _own_judge(lesson: Lesson) -> Judge | None:
    if not isinstance(lesson.teacher, ModelTeacher):
        return None
    folder, card = read_card(lesson.teacher.model)
    return Judge(partial(read_files, folder, card, True), card.styles) if card.has_quality else None


def _examples(lesson: Lesson, style: str) -> list[str]:
    selection, most = lesson.selection, judges.MOST_ROWS
    if style in selection.corpus.styles:
        return selection.examples(style, most)
    pairs = (pair for _, batch in lesson.answered() for pair in batch if pair.rewrite)
    own = (p.text if selection.turned else p.rewrite for p in pairs if style in (p.style, p.to))
    if found := list(itertools.islice(own, most)):
        return found
    raise UserError(
        f"the teacher gave no sound rewrite into {style!r}, so there is nothing to judge. To see "
        "why, add --resume --min-quality 0."
    )
