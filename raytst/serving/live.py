"""The model that is being served, which is replaced when its folder changes."""

import asyncio
import logging

from raytst.errors import RaytstError
from raytst.model_folder import copy_model, read_card
from raytst.rewriter.engine import Engine
from raytst.storage import Location

_log = logging.getLogger("ray.serve")


class LiveModel:
    """A new model replaces the old only once it has loaded and answered.

    A copy of the last good one is kept in `backups`, for replicas that start while the folder is
    broken.
    """

    def __init__(self, path: Location, backups: Location, device: str | None = None) -> None:
        self.path, self._backups, self._device = path, backups, device
        self.problem: str | None = None
        try:
            self.engine = self._load()
        except RaytstError as error:
            if not (backups / "current.json").exists():
                raise
            self.engine = self._warmed_up(backups / (backups / "current.json").read_json())
            self.problem = str(error)

    def _warmed_up(self, folder: Location) -> Engine:
        """The warm-up reads every file, since the folder may be replaced at any time after it."""
        engine = Engine.load(folder, self._device)
        engine.warm_up()
        return engine

    def _load(self) -> Engine:
        folder, card = read_card(self.path)
        engine = self._warmed_up(folder)
        copy_model(folder, self._backups / card.id)
        (self._backups / "current.json").write_json(card.id)
        for backup in self._backups.children():
            if backup.name not in (card.id, "current.json") and not backup.name.startswith("."):
                backup.remove()
        return engine

    def refresh(self) -> None:
        try:
            if read_card(self.path)[1].id != self.engine.info["id"]:
                self.engine = self._load()
            self.problem = None
        except Exception as error:  # whatever is wrong with the new model, the old one serves on
            if str(error) != self.problem:
                _log.warning("Still serving %s: %s", self.engine.info["id"], error)
            self.problem = str(error)

    async def follow(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await asyncio.to_thread(self.refresh)
