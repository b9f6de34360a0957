"""How seq2seq gets pairs from a corpus that has none: sample, generate, judge, select."""

from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.quality.stages import ADAPTED_JUDGE
from raytst.stages.base import Stage
from raytst.synthetic.generate import Generate
from raytst.synthetic.judge import JudgeCandidates
from raytst.synthetic.sample import Sample
from raytst.synthetic.select import SelectForTraining
from raytst.synthetic.teachers import StoredTeacher, TeacherStage, TrainedTeacher

TEACHING_METHODS = ("editor", "samlm", "racoln")  # they need no pairs themselves
_SHARED = {"seed", "max_tokens", "split_sentences", "max_steps", "precision", "checkpoint_every"}


def pair_stages(settings: Seq2SeqSettings, judged: bool) -> dict[str, Stage]:
    """The last is the pairs. Without a judge, a teacher that is back-translated is only that."""
    teacher: TeacherStage = StoredTeacher(settings.teacher)
    if settings.teacher in TEACHING_METHODS:
        shared = settings.model_dump(include=_SHARED | {"dev_rows"})
        teacher = TrainedTeacher(settings.teacher, shared | {"budget": settings.teacher_budget})
    sentence_tokens = settings.max_tokens if settings.split_sentences else None
    is_unchecked = not judged and settings.back_translated > 0
    backwards = 1.0 if is_unchecked else settings.back_translated
    sample = Sample(teacher, settings.teacher_rows, sentence_tokens, all_styles=backwards > 0)
    generate = Generate(sample, teacher, settings.candidates if judged else 1)
    judge = JudgeCandidates(generate, ADAPTED_JUDGE if judged else None)
    bar = None if is_unchecked else settings.min_quality * judged
    select = SelectForTraining(judge, bar, backwards)
    return {
        "teacher": teacher,
        "sample": sample,
        "generate": generate,
        "judge candidates": judge,
        "select": select,
    }
