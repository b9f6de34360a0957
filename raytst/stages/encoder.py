"""A copy of a pretrained encoder, so that workers need neither the hub nor its folder."""

from dataclasses import dataclass

from raytst.networks.pretrained import check_encoder, fetch_encoder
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
        check_encoder(self.name, self.positions)

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        with folder.staged() as draft:
            fetch_encoder(self.name, draft)
        return {}
