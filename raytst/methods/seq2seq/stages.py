"""What seq2seq prepares: a copy of its base, and the pairs in that base's pieces."""

from collections.abc import Sequence
from dataclasses import dataclass

from raytst.errors import UserError, import_extra
from raytst.methods.base import QUALITY
from raytst.methods.seq2seq import network
from raytst.methods.seq2seq.pairs import encode_pairs
from raytst.stages.base import ROWS, TAUGHT, Cluster, DriverStage, Facts, Stage, Store
from raytst.storage import Location, digest

_CARD = "model.json"


@dataclass(frozen=True)
class Base(DriverStage):
    """With it, workers need neither the hub nor the base's folder."""

    name: str
    adapters: bool = False

    @property
    def key(self) -> str:
        return f"base-{digest(self.name)}"

    def check(self) -> None:
        import_extra("peft" if self.adapters else "transformers", "pretrained")
        self._fetch()

    @property
    def earlier(self) -> Location | None:
        """Its folder, if it is a raytst model."""
        given = Location.of(self.name)
        folders = (given, given / "model") if given.is_folder() else ()
        return next((folder for folder in folders if (folder / _CARD).exists()), None)

    def _fetch(self) -> dict[str, bytes]:
        if not (earlier := self.earlier):
            return network.fetch(self.name)
        if not (earlier / network.TOKENIZER).exists():
            raise UserError(
                f"base={self.name}: is a model of another method, which seq2seq cannot go on "
                "from. Name a seq2seq model, or a Hugging Face encoder-decoder."
            )
        return {n: data for n, data in earlier.read_files().items() if not n.startswith(QUALITY)}

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        folder.write_files(self._fetch())
        return {}

    def load(self, store: Store) -> dict[str, bytes]:
        return store.files(self).read_files()


@dataclass(frozen=True)
class Pairs(DriverStage):
    base: Base

    @property
    def key(self) -> str:
        return f"pairs-{digest(self.base.key)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.base]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        tokenizer = (store.files(self.base) / network.TOKENIZER).read_bytes().decode()
        rows = TAUGHT if store.has(TAUGHT) else ROWS
        cluster.read(store.files(rows)).map(encode_pairs, tokenizer).write(folder)
        return {}
