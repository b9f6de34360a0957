"""The second stage: a teacher rewrites each source, on a pool of actors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raytst.stages.base import Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.shards import read_all, write_shard
from raytst.storage import Location, digest
from raytst.synthetic.cache import AnswerCache
from raytst.synthetic.faults import fault_of
from raytst.synthetic.teachers import Answer, Task, Teacher, TeacherStage

# A source has a row for each of its candidates, best first. One with a `fault` is no rewrite.
CANDIDATES = pa.schema(
    {
        "row": pa.int64(),  # the source's number in the sample
        "split": pa.int8(),
        "style": pa.int8(),
        **dict.fromkeys(("text", "context", "from", "to", "rewrite", "fault"), pa.string()),
    }
)


def cache_of(store: Store, teacher_id: str, count: int = 1) -> AnswerCache:
    """An API gives one rewrite, whatever the `count` of candidates that is wanted."""
    return AnswerCache(store.folder.parent / "answers" / f"{teacher_id}-{count}")


@dataclass(frozen=True)
class Generate(DriverStage):
    sources: Stage
    teacher: TeacherStage
    count: int = 1  # of candidates for each source, at most
    backwards: bool = False  # the sources are the wanted style, so each pair is reversed

    @property
    def key(self) -> str:
        return f"generate-{digest(self.sources.key, self.teacher.key, self.count, self.backwards)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.sources, self.teacher]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        sources = read_all(store.files(self.sources)).to_pylist()
        tasks = [Task(source["text"], source["to"], source["context"]) for source in sources]
        teacher = self.teacher.open(store, cluster)
        cache = cache_of(
            store, store.facts(self.teacher)["id"], 1 if teacher.actors else self.count
        )
        known = cache.read()
        if missing := [task for task in tasks if task.key not in known]:
            missing = missing[teacher.begin(missing, cache.keep) :]
            table = pa.Table.from_pylist([task._asdict() for task in missing])
            arguments = (teacher, self.count, cache)
            list(cluster.run_actors("rewriting", table, _Actor, *arguments, actors=teacher.actors))
            cache.compact()
            known = cache.read()
        answers = [known[task.key] for task in tasks]
        rows = [
            candidate | {"row": number, "split": 0, "style": 0}
            for number, (source, task, answer) in enumerate(
                zip(sources, tasks, answers, strict=True)
            )
            for candidate in self._candidates(source, task, answer, teacher)
        ]
        write_shard(pa.Table.from_pylist(rows, CANDIDATES), folder / "candidates.parquet")
        return {
            name: sum(getattr(a, name) for a in answers) for name in ("tokens_in", "tokens_out")
        }

    def _candidates(
        self, source: dict[str, Any], task: Task, answer: Answer, teacher: Teacher
    ) -> Iterator[dict[str, Any]]:
        for text in answer.texts or [""]:
            rewrite = teacher.rewrite_in(task, text).encode(errors="replace").decode()
            pair = source | {
                "rewrite": rewrite,
                "fault": answer.fault or fault_of(task.text, rewrite),
            }
            yield reversed_pair(pair) if self.backwards else pair


def reversed_pair(pair: dict[str, Any]) -> dict[str, Any]:
    sides = {"text": pair["rewrite"], "rewrite": pair["text"]}
    return pair | sides | {"from": pair["to"], "to": pair["from"]}


class _Actor:
    """Its answers go to the cache, from which the stage takes them."""

    def __init__(
        self, teacher: Teacher, count: int, cache: AnswerCache, device: Callable[[], str]
    ) -> None:
        self.teacher, self.count, self.cache, self.device = teacher, count, cache, device()

    def __call__(self, tasks: pa.Table) -> pa.Table:
        own = [Task(**task) for task in tasks.to_pylist()]
        self.teacher.answer(own, self.count, self.device, self.cache.keep)
        return tasks
