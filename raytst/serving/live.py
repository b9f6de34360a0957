"""The model that is being served, which follows its folder."""

import asyncio
import logging

from raytst.errors import RaytstError
from raytst.model_folder import copy_model, read_card
from raytst.rewriter import Rewriter
from raytst.storage import Location

_log = logging.getLogger("ray.serve")


class LiveModel:
    """A new model replaces the old only once it has loaded and answered.

    A copy of the last good one is kept in `spares`, for replicas that start while the folder is
    broken.
    """

    def __init__(self, path: Location, spares: Location, device: str | None = None) -> None:
        self.path, self._spares, self._device = path, spares, device
        self.problem: str | None = None
        try:
            self.rewriter = self._load()
        except RaytstError as error:
            if not (spares / "current.json").exists():
                raise
            self.rewriter = self._ready(spares / (spares / "current.json").read_json())
            self.problem = str(error)

    def _ready(self, folder: Location) -> Rewriter:
        """Nothing is left to read from the folder, which may be replaced at any time."""
        rewriter = Rewriter.load(folder, self._device)
        rewriter._engine.warm_up()
        if rewriter.info["quality"]:
            rewriter.assess("It is.", "It was.")
        return rewriter

    def _load(self) -> Rewriter:
        folder, card = read_card(self.path)
        rewriter = self._ready(folder)
        copy_model(folder, self._spares / card.id)
        (self._spares / "current.json").write_json(card.id)
        for spare in self._spares.children():
            if spare.name not in (card.id, "current.json") and not spare.name.startswith("."):
                spare.remove()
        return rewriter

    def refresh(self) -> None:
        try:
            if read_card(self.path)[1].id != self.rewriter.info["id"]:
                self.rewriter = self._load()
            self.problem = None
        except Exception as error:  # whatever is wrong with the new model, the old one serves on
            if str(error) != self.problem:
                _log.warning("Still serving %s: %s", self.rewriter.info["id"], error)
            self.problem = str(error)

    async def follow(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await asyncio.to_thread(self.refresh)
