"""The first stage: which sentences a teacher is given, and into which style."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raytst.corpus.corpus import SPLITS
from raytst.corpus.splits import text_key
from raytst.errors import UserError, quoted
from raytst.stages.base import ROWS, Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.shards import write_shard
from raytst.storage import Location, digest
from raytst.synthetic.teachers import Task, TeacherStage
from raytst.text.prose import prose_sentences

SOURCES = pa.schema(
    {"row": pa.int64(), **dict.fromkeys(("text", "context", "from", "to"), pa.string())}
)
_DRAWN = SOURCES.append(pa.field("order", pa.uint64()))


@dataclass(frozen=True)
class Sample(DriverStage):
    """A random sample of the training sentences, each once, with the styles in equal numbers.

    The sentences with the smallest hashes are taken, so a larger sample holds every smaller one.
    """

    teacher: TeacherStage
    rows: int | None
    sentence_tokens: int | None = None  # if given, each sentence of a text is a source
    all_styles: bool = False  # rewrite into every style of the corpus, for back-translation
    targets: Sequence[str] = ()  # by default, those that the run is to learn
    first: frozenset[str] = frozenset()  # the keys of tasks to take before any others

    @property
    def key(self) -> str:
        inputs = (
            self.rows,
            self.sentence_tokens,
            self.all_styles,
            self.targets,
            sorted(self.first),
        )
        return f"sample-{digest(self.teacher.key, *inputs)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.teacher]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        able, styles = store.facts(self.teacher)["targets"], store.styles
        wanted = self.targets or (styles if self.all_styles else store.targets or styles)
        if not (targets := [style for style in wanted if style in able]):
            raise UserError(
                f"the teacher writes {quoted(able)}, and none of the corpus's {quoted(wanted)}. "
                "Give the --style flags that it was trained with, or choose another teacher."
            )
        parts = cluster.read(store.files(ROWS)).map(self._of_shard, styles, targets).tables()
        drawn = self._drawn([source for part in parts for source in part.to_pylist()])
        if not drawn:
            raise UserError(f"no sentence is in another style than {quoted(targets)}. Check --to.")
        drawn.sort(key=lambda source: source["row"])
        write_shard(pa.Table.from_pylist(drawn, SOURCES), folder / "sources.parquet")
        return {"rows": len(drawn)}

    def _of_shard(self, rows: pa.Table, styles: list[str], targets: list[str]) -> pa.Table:
        """Dev and test stay unseen, unless there is one style, and so nothing to evaluate."""
        sources, most = [], self.sentence_tokens
        for row in rows.to_pylist():
            style = styles[row["style"]]
            others = [target for target in targets if target != style]
            if others and (SPLITS[row["split"]] == "train" or len(styles) == 1):
                for text in prose_sentences(row["text"], most) if most else [row["text"]]:
                    task = Task(text, others[(key := text_key(text)) % len(others)], row["context"])
                    order = key >> 1 | (task.key not in self.first) << 63  # the top bit: `first`
                    sources.append(
                        task._asdict() | {"row": row["row"], "from": style, "order": order}
                    )
        every = [
            s for style in styles for s in self._drawn([s for s in sources if s["from"] == style])
        ]
        return pa.Table.from_pylist(every, _DRAWN)

    def _drawn(self, sources: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Each text once, in order, with the styles taking turns."""
        by_style: dict[str, dict[int, dict[str, Any]]] = {}
        for source in sorted(sources, key=lambda source: (source["order"], source["row"])):
            by_style.setdefault(source["from"], {}).setdefault(source["order"], source)
        turns = [(n, s) for own in by_style.values() for n, s in enumerate(own.values())]
        turns.sort(key=lambda turn: (turn[0], turn[1]["from"]))
        return [source for _, source in turns[: self.rows]]
