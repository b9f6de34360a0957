"""A stored raytst model as a teacher."""

from collections.abc import Sequence
from dataclasses import dataclass

from raytst.model_folder import load_model
from raytst.rewriter.engine import Engine
from raytst.rewriter.records import Request
from raytst.storage import Location
from raytst.synthetic.teachers import Answer, Keep, Task


@dataclass
class ModelTeacher:
    model: Location
    actors: int | None = None
    _engine: Engine | None = None  # opened in the actor, on its device

    def begin(self, tasks: Sequence[Task], keep: Keep) -> int:
        return 0

    def answer(self, tasks: Sequence[Task], count: int, device: str, keep: Keep) -> None:
        engine = self._engine = self._engine or Engine(load_model(self.model, device)[0])
        requests = [
            Request(task.text, task.to, task.context * engine.model.reads_context, n_best=count)
            for task in tasks
        ]
        answers = (Answer(t, "" if t else "not in the style") for t in engine.candidates(requests))
        keep(dict(zip(tasks, answers, strict=True)))

    def rewrite_in(self, task: Task, text: str) -> str:
        return text
