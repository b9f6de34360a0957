"""What seq2seq prepares: a copy of its base, its pairs as token ids, and pairs to rehearse."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raytst import english
from raytst.console import warn
from raytst.errors import UserError
from raytst.methods.generative import network, rehearsal
from raytst.methods.generative.augmentation import augmented
from raytst.methods.generative.opening import CARD, standard_folder
from raytst.methods.generative.pairs import as_encoded, encode_pairs
from raytst.methods.generative.prompts import Prompter
from raytst.stages.base import ROWS, Cluster, DriverStage, Facts, Stage, Store
from raytst.stages.shards import read_all, read_sample, read_split
from raytst.storage import Location, digest


@dataclass(frozen=True)
class Base(DriverStage):
    """A copy of the base, so that workers need neither the hub nor its folder."""

    name: str
    adapters: bool = False

    @property
    def key(self) -> str:
        return f"base-{digest(self.name)}"

    @property
    def model(self) -> Location | None:
        """Its folder, if the base is a raytst model."""
        given = english.located(self.name)
        folders = (given, given / "model") if given.is_folder() else ()
        return next((folder for folder in folders if (folder / CARD).exists()), None)

    @property
    def is_english(self) -> bool:
        """Or a calibrated copy of it: no other model is an adapter without its generator."""
        return bool(self.model and not (self.model / network.FOLDER).exists())

    def check(self) -> None:
        if self.model and (self.model / CARD).read_json()["method"] != "seq2seq":
            raise UserError(
                f"base={self.name}: is a model of another method, which seq2seq cannot go on "
                "from. Name a seq2seq model, or a Hugging Face generator."
            )

    def check_fits(self, on_cluster: bool) -> None:
        if not self.model:
            config = network.checked_config(self.name)
        elif self.is_english:
            config = network.checked_config((self.model / CARD).read_json()["settings"]["base"])
        else:
            with (self.model / network.FOLDER / "config.json").local() as file:
                config = network.checked_config(str(file))
        network.check_fits(self.name, config, self.adapters, on_cluster)

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        with folder.staged() as draft:
            if self.model:
                with self.model.local() as model:
                    self._copy(model, draft)
            else:
                network.fetch(self.name, draft / network.FOLDER)
        return {}

    def _copy(self, model: Path, draft: Path) -> None:
        """The model's own files, without its judge."""
        base = Location.of(model / CARD).read_json()["settings"]["base"]
        with standard_folder(model, base) as generator:
            shutil.copytree(generator, draft / network.FOLDER, copy_function=shutil.copyfile)
        for file in model.iterdir():
            if file.is_file():
                shutil.copyfile(file, draft / file.name)

    def card(self, store: Store) -> dict[str, Any]:
        """Empty, unless the base is a raytst model."""
        file = store.files(self) / CARD
        return dict(file.read_json()) if file.exists() else {}

    def prompter(self, store: Store, natural_spacing: bool) -> Prompter:
        with (store.files(self) / network.FOLDER).local() as folder:
            return Prompter.load(folder, natural_spacing)


@dataclass(frozen=True)
class EncodedPairs(DriverStage):
    base: Base
    pairs: Stage  # the corpus's rows, or pairs that were made for it
    natural_spacing: bool

    @property
    def key(self) -> str:
        return f"encoded-{digest(self.base.key, self.pairs.key, self.natural_spacing)}"

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.base, self.pairs]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        prompter = self.base.prompter(store, self.natural_spacing)
        cluster.read(store.files(self.pairs)).map(encode_pairs, prompter).write(folder)
        return {}

    def held_out(self, store: Store) -> pa.Table:
        """The dev and test pairs, which the stage's own files leave out."""
        rows = read_all(store.files(self.pairs))
        prompter = self.base.prompter(store, self.natural_spacing)
        parts = [as_encoded(encode_pairs(rows, prompter, split)) for split in ("dev", "test")]
        return pa.concat_tables(parts)

    def augmented(self, store: Store, split: str, epochs: float, share: float) -> pa.Table:
        """A split's pairs, for all their epochs."""
        rows = read_split(store.files(self.pairs), split).filter(pc.field("to") != "")
        prompter = self.base.prompter(store, self.natural_spacing)
        return as_encoded(encode_pairs(augmented(rows, epochs, share), prompter, split))


@dataclass(frozen=True)
class Rehearsal(DriverStage):
    """The base's pairs that this run rehearses, and those that it keeps for the next run."""

    pairs: EncodedPairs
    count: int
    learn_all: bool = False

    EARLIER = "earlier.json"

    @property
    def key(self) -> str:
        return f"rehearsal-{digest(self.pairs.key, self.count)}" + "-all" * self.learn_all

    @property
    def needs(self) -> Sequence[Stage]:
        return [self.pairs]

    def build(self, store: Store, folder: Location, cluster: Cluster) -> Facts:
        base, new = self.pairs.base, as_encoded(read_sample(store.files(self.pairs)))
        styles, earlier = inherited_targets(base, store), new[:0]
        if base.is_english:
            prompter = base.prompter(store, self.pairs.natural_spacing)
            count = self.count if styles else min(self.count, len(new))
            earlier = rehearsal.of_english(styles or store.targets or store.styles, prompter, count)
        elif styles and base.model:
            in_run = Store(base.model.parent / "stages").files_of_any("rehearsal-")
            earlier = rehearsal.read((in_run or store.files(base)) / rehearsal.FILE)
            if self.count and not len(earlier):
                warn(
                    f"base={base.name}: has no pairs to rehearse, so the new pairs may undo what "
                    "it has learnt. Give the run that trained it as the base: a copied or "
                    "calibrated model lacks them. Calibrate after training, and not before."
                )
        (folder / self.EARLIER).write_json(earlier.to_pylist())
        if self.learn_all:
            new = pa.concat_tables([new, self.pairs.held_out(store)])
        kept = rehearsal.to_keep(new, earlier, self.count)
        (folder / rehearsal.FILE).write_json(kept.to_pylist())
        return {}


def inherited_targets(base: Base, store: Store) -> list[str]:
    """The new model's targets, if it continues its base in the base's own styles. Else none.

    From `english`, a corpus that names its own styles gives a model of only those.
    """
    card, targets = base.card(store), {*(store.targets or store.styles)}
    if not card or not targets <= {*card["styles"]}:
        return []
    if base.is_english and not store.facts(ROWS).get("unnamed_sources"):
        return []
    return [s for s in card["styles"] if s in {*targets, *(card["targets"] or card["styles"])}]
