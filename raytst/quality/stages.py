"""What quality prepares: a copy of the pretrained judges, and one of them adapted to the corpus."""

from collections.abc import Callable, Sequence

import pyarrow.compute as pc

from raytst.quality import judges
from raytst.quality.estimator import adapted
from raytst.stages.base import ROWS, Cluster, DriverStage, Facts, Stage, Store, TaskStage
from raytst.stages.shards import read_sample
from raytst.storage import Location
from raytst.training.progress import ProgressFile


class _PretrainedJudges(DriverStage):
    """With it, workers do not need the hub."""

    key = "quality-judges"

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        folder.write_files(judges.fetch())
        return {}


class _AdaptedJudge(TaskStage):
    key = "quality-adapted"

    @property
    def needs(self) -> Sequence[Stage]:
        return [_PRETRAINED]

    def build(self, store: Store, folder: Location, device: str) -> Facts:
        train = read_sample(store.files(ROWS))
        texts = (
            (text.as_py() for text in train.filter(pc.field("style") == style)["text"])
            for style in range(len(store.styles))
        )
        pretrained = store.files(_PRETRAINED).read_files()
        folder.write_files(adapted(pretrained, texts, device, ProgressFile(folder.parent)))
        return {}


_PRETRAINED, _ADAPTED = _PretrainedJudges(), _AdaptedJudge()
STAGES: dict[str, Stage] = {"pretrained judges": _PRETRAINED, "quality": _ADAPTED}


def estimator_files(store: Store) -> dict[str, bytes]:
    return store.files(_PRETRAINED).read_files() | store.files(_ADAPTED).read_files()


def inherit(store: Store, files: Callable[[], dict[str, bytes]]) -> None:
    """Let an earlier model's estimator, with any calibration of its own, stand for both stages."""

    def write(folder: Location) -> Facts:
        folder.write_files(files())
        return {}

    store.add(_PRETRAINED, write)
    store.add(_ADAPTED, lambda folder: {})
