"""A copy of a pretrained encoder, so that workers need neither the hub nor its folder."""

from dataclasses import dataclass

from raytst.networks.pretrained import fetch_encoder
from raytst.stages.base import Cluster, DriverStage, Facts, Store
from raytst.storage import Location, digest


@dataclass(frozen=True)
class EncoderFiles(DriverStage):
    name: str
    positions: int  # how many tokens it must be able to read

    @property
    def key(self) -> str:
        return f"encoder-{digest(self.name, self.positions)}"

    def check(self) -> None:
        fetch_encoder(self.name, self.positions)

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        for name, data in fetch_encoder(self.name, self.positions).items():
            (folder / name).write_bytes(data)
        return {}

    def load(self, store: Store) -> dict[str, bytes]:
        return {file.name: file.read_bytes() for file in store.files(self).children()}
