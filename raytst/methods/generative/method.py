"""seq2seq: fine-tune a pretrained generator on pairs, telling it the target style."""

import copy
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from raytst.console import warn
from raytst.errors import UserError
from raytst.methods.base import Candidate, Method, RunKind, Segment
from raytst.methods.generative import network, rehearsal
from raytst.methods.generative.card import model_card
from raytst.methods.generative.classifier import StyleScorer, classifier_stage
from raytst.methods.generative.coverage import Coverage
from raytst.methods.generative.examples import PairBatch, PairExamples
from raytst.methods.generative.losses import pair_losses
from raytst.methods.generative.opening import open_search
from raytst.methods.generative.pairs import as_encoded
from raytst.methods.generative.prompts import Prompter
from raytst.methods.generative.ranking import Draft, drafts, ranked
from raytst.methods.generative.recipe import pair_stages
from raytst.methods.generative.search import Search
from raytst.methods.generative.settings import Seq2SeqSettings
from raytst.methods.generative.spans import Guarded
from raytst.methods.generative.stages import Base, EncodedPairs, Rehearsal, inherited_targets
from raytst.methods.settings import Range
from raytst.networks import lora
from raytst.networks.batch import Batch
from raytst.networks.hub import REVISIONS
from raytst.networks.pretrained import position_limit
from raytst.quality.stages import ADAPTED_JUDGE
from raytst.stages.base import ROWS, Store
from raytst.stages.shards import holds_pairs, read_sample, read_split
from raytst.stages.stream import Stream
from raytst.storage import Location
from raytst.text.scripts import scripts_of
from raytst.training.examples import TrainingSet
from raytst.training.phase import Loss, Phase

_GROWTH, _SLACK = 2, 16  # a rewrite may have so many times its prompt's tokens, and so many more
_READABLE = 0.5  # the share of a sentence's letters that must be in a script that was learnt


class Seq2Seq(Method[Seq2SeqSettings]):
    """In training it has a `network`. Made ready for inference, it has a `search` instead."""

    name = "seq2seq"
    settings_type = Seq2SeqSettings
    search_space = {"learning_rate": Range(3e-5, 5e-4, log=True), "style_weight": Range(1, 10)}
    is_large = open_vocabulary = True

    network: Any
    _base: Location  # the folder of the network before training
    _resumed: dict[str, Tensor]  # the base's own adapter, if training goes on with that
    prompter: Prompter
    search: Search
    seen: Tensor | None  # the token ids that occur in the training pairs, sorted

    def __init__(
        self,
        settings: Seq2SeqSettings,
        styles: Sequence[str],
        coverage: Coverage,
        scorer: StyleScorer | None,
    ) -> None:
        super().__init__(settings, styles)
        self.coverage, self.scorer, self.reads_context = coverage, scorer, coverage.contexts
        self.has_classifier = scorer is not None
        self.register_buffer("seen", None, persistent=False)
        self._folder: Path | None = None  # the model folder that it was loaded from
        self._rehearses = self._augments = self._prefers = False

    # Training.

    @classmethod
    def stages(cls, settings: Seq2SeqSettings, run: RunKind = RunKind()) -> dict[str, Any]:
        made = {} if run.paired else pair_stages(settings, run.judged)
        base = Base(settings.base, bool(settings.lora))
        pairs = EncodedPairs(base, made.get("select", ROWS), settings.natural_spacing)
        kept = Rehearsal(pairs, settings.rehearsal, settings.learn_all and run.paired)
        own = {"base": base, "pairs": pairs, "rehearsal": kept}
        scorer = classifier_stage(settings)
        scoring = {} if run.judged else {"tokens": scorer.tokens, "style classifier": scorer}
        return made | own | scoring

    @classmethod
    def _stages_in(cls, settings: Seq2SeqSettings, store: Store) -> dict[str, Any]:
        run = RunKind(holds_pairs(store.files(ROWS)), store.has(ADAPTED_JUDGE))
        return cls.stages(settings, run)

    @classmethod
    def untrained(cls, settings: Seq2SeqSettings, store: Store) -> tuple[Self, TrainingSet]:
        stages = cls._stages_in(settings, store)
        stream = Stream(store.files(stages["pairs"]))
        model = cls._of_base(settings, store, stages, settings.dropout_for(len(stream)))
        earlier = rehearsal.read(store.files(stages["rehearsal"]) / Rehearsal.EARLIER)
        table = read_split(stream.folder, "train") if stream.fits else read_sample(stream.folder)
        table = model._checked_lengths(as_encoded(table), len(stream))
        model._prefers = table["rejected"].null_count < len(table)
        if not stream.fits:
            return model, Stream(
                stream.folder, lambda t: PairExamples.from_table(model._within_limit(t))
            )
        model._rehearses = bool(len(earlier) or model.targets)
        model._augments, epochs = bool(settings.augmented), settings.epochs_for(len(table))
        if model._augments:
            table, epochs = stages["pairs"].augmented(store, "train", epochs, settings.augmented), 1
        if model._rehearses:
            table = rehearsal.mixed(table, earlier, epochs)
        if model._augments or model._rehearses:  # else `_checked_lengths` has seen every row
            table = model._within_limit(table)
        examples = PairExamples.from_table(table)
        if len(examples) >= settings.narrowed_from:
            rejected = [id_ for ids in examples.rejected.values() for id_ in ids]
            model.seen = torch.from_numpy(np.union1d(examples.ids, rejected)).long()
        return model, examples

    @classmethod
    def _of_base(
        cls, settings: Seq2SeqSettings, store: Store, stages: dict[str, Any], dropout: float
    ) -> Self:
        """A model that corrects its base keeps the base's styles, and its classifier too."""
        base, rows = stages["base"], read_sample(store.files(ROWS))
        has_contexts = any(rows["context"].to_pylist())
        coverage = Coverage(scripts_of(rows["text"].to_pylist()), has_contexts)
        targets = inherited_targets(base, store)
        styles, scorer = base.card(store)["styles"] if targets else store.styles, None
        with store.files(base).local() as folder:
            if base.card(store):
                coverage |= Coverage.load(folder)
            if "style classifier" in stages:
                scorer = StyleScorer.load(folder) if targets else None
                if targets and not scorer:
                    warn("without a judge, the model keeps only this corpus's styles of its base's")
                if not scorer:
                    styles, targets, scorer = store.styles, [], StyleScorer.of_run(settings, store)
            model = cls(settings, styles, coverage, scorer)
            model.network = network.load(folder / network.FOLDER, dropout)
            model._resumed = lora.resumable(folder, settings.lora)
        network.make_trainable(model.network, settings.lora, settings.lora_scale)
        lora.unmerge(model.network, model._resumed)
        model.targets, model._base = targets or None, store.files(base) / network.FOLDER
        model.float16_safe = "t5" not in model.network.config.model_type
        return model

    def _within_limit(self, pairs: pa.Table) -> pa.Table:
        """Those that the base can read whole."""
        every, limit = PairExamples.from_table(pairs), position_limit(self.network)
        longer_side = np.maximum(every.offsets, every.lengths - every.offsets)
        is_split = self.network.config.is_encoder_decoder  # else both sides share the positions
        return pairs.filter((longer_side if is_split else every.lengths) <= limit)

    def _checked_lengths(self, sample: pa.Table, pairs: int) -> pa.Table:
        limit, fitting = (
            f"the base's {position_limit(self.network)} tokens",
            self._within_limit(sample),
        )
        if not len(fitting):
            raise UserError(f"no pair fits {limit}. Choose another base.")
        if over := round(pairs * (1 - len(fitting) / len(sample))):
            warn(f"{'about ' * (len(sample) < pairs)}{over:,} pairs are over {limit}, and left out")
        return fitting

    def phases(self, rows: int) -> list[Phase]:
        """With rehearsal or augmentation, the examples already repeat the pairs in each epoch."""
        epochs = 1 if self._rehearses or self._augments else self.settings.epochs_for(rows)
        rate = self.settings.revision_rate if self._rehearses else 1
        checks = 2 if epochs > 2 else 1  # only a longer run can overfit, and be better halfway
        return [self._phase("fine-tuning", rows, epochs, rate, checks)]

    def last_phase(self, store: Store) -> tuple[TrainingSet, Phase] | None:
        """Train on the dev and test pairs for the same epochs, mixed with some training pairs."""
        if not (self.settings.learn_all and holds_pairs(store.files(ROWS))):
            return None
        stages = self._stages_in(self.settings, store)
        trained = as_encoded(read_sample(store.files(stages["pairs"])))
        earlier = rehearsal.read(store.files(stages["rehearsal"]) / Rehearsal.EARLIER)
        learnt = rehearsal.to_keep(trained, earlier, self.settings.rehearsal)
        epochs = self.settings.epochs_for(len(Stream(store.files(stages["pairs"]))))
        if not len(new := self._within_limit(stages["pairs"].held_out(store))):
            return None
        if self._augments:
            parts = (
                stages["pairs"].augmented(store, split, epochs, self.settings.augmented)
                for split in ("dev", "test")
            )
            new, epochs = pa.concat_tables(parts), 1
        table = rehearsal.mixed(new, rehearsal.sample(learnt, round(epochs * len(new))), epochs)
        table = self._within_limit(table)
        self.seen, rate = None, self.settings.revision_rate
        return PairExamples.from_table(table), self._phase("held-out pairs", len(table), 1, rate, 0)

    def _phase(self, name: str, rows: int, epochs: float, rate: float, validations: int) -> Phase:
        settings, size = self.settings, self.settings.batch_size_for(rows)
        return Phase(
            name,
            self.losses,
            [parameter for parameter in self.parameters() if parameter.requires_grad],
            settings.steps(epochs, rows, size),
            size,
            settings.learning_rate * rate,
            validations,
            decay=settings.decay,
        )

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """The softmax over all tokens is a third of the work, so most steps take only those seen.

        The other steps hold down what a base likes to write and no pair has, such as T5's masks.
        """
        assert isinstance(batch, PairBatch)
        if self.settings.lora and lora.autocasts_to_bfloat16(batch.ids.device):
            lora.freeze_in_bfloat16(self.network)  # `save` takes the exact weights from the base
        narrows = (
            self.training and self.seen is not None and torch.rand(()) < self.settings.narrowed
        )
        beta = self.settings.preference_beta * self._prefers
        return pair_losses(self.network, batch, beta, self.seen if narrows else None)

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """What a checkpoint needs. The frozen rest comes from the stages again."""
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}

    @torch.no_grad()
    def load_state_dict(
        self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any
    ) -> Any:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state_dict[name])

    # Storing.

    def save(self, folder: Path) -> None:
        generator, adapter = folder / network.FOLDER, lora.adapter_of(self.network)
        with self._base.local() as base:
            network.copy_tokenizer(base, generator)
            weights = network.load(base) if adapter else self.network
            lora.unmerge(weights, self._resumed)
            network.save(weights, generator, adapter)
        card = model_card(self.settings, self.targets or self.styles, self.network.config)
        (generator / "README.md").write_text(card, "utf-8")
        self.coverage.save(folder)
        if self._resumed or (adapter and self.settings.base in REVISIONS):
            lora.save_adapter(adapter, folder)  # with its pinned base, it is the whole generator
        if self.scorer:
            self.scorer.save(folder)

    @classmethod
    def load(cls, settings: Seq2SeqSettings, styles: Sequence[str], folder: Path) -> Self:
        """The generator itself is opened by `for_inference`, in the form that suits the device."""
        model = cls(settings, styles, Coverage.load(folder), StyleScorer.load(folder))
        model._folder = folder
        return model

    def for_inference(self, device: torch.device | str | None = None) -> Self:
        if hasattr(self, "search"):
            return self
        place = torch.device(device or next(self.parameters(), torch.empty(0)).device)
        ready = type(self)(self.settings, self.styles, self.coverage, copy.deepcopy(self.scorer))
        ready.targets = self.targets
        with tempfile.TemporaryDirectory() as scratch:
            if not self._folder:
                self.save(Path(scratch))
            folder = self._folder or Path(scratch)
            ready.prompter, ready.search = open_search(folder, self.settings, place)
        return ready.to(place).eval()

    # Rewriting.

    def defer_to_judge(self) -> None:
        self.scorer, self.has_classifier = None, False

    def reads(self, segment: Segment) -> bool:
        return self.coverage.share(segment.text) >= _READABLE

    def generate(self, segments: Sequence[Segment]) -> list[list[Candidate]]:
        found, settings = self.drafts(segments), self.settings
        if not self.scorer:
            pairs = zip(segments, found, strict=True)
            return [ranked(segment, own, None, False, settings) for segment, own in pairs]
        texts = [draft.text for own in found for draft in own]
        contexts = [s.context for s, own in zip(segments, found, strict=True) for _ in own]
        ends = np.cumsum([len(own) for own in found])[:-1]
        scores = np.split(self.scorer.probabilities(texts, contexts), ends)
        return [
            ranked(segment, own, chances, source[segment.target] < settings.settled, settings)
            for segment, own, chances, source in zip(
                segments, found, scores, self.style_probabilities(segments), strict=True
            )
        ]

    def drafts(self, segments: Sequence[Segment]) -> list[list[Draft]]:
        """A segment that is too long for the base gets none."""
        prompter, limit = self.prompter, self.search.positions

        def is_copyable(word: str) -> bool:
            return self.coverage.share(word) == 1 and prompter.spellable(word)

        sources = [Guarded(s.text, s.tokens, s.locked, is_copyable) for s in segments]
        prompts = {
            row: ids
            for row, (s, source) in enumerate(zip(segments, sources, strict=True))
            if len(ids := prompter.prompt_ids(self.styles[s.target], source.shown, s.context))
            <= limit
        }
        found: list[list[Draft]] = [[] for _ in segments]
        if not prompts:
            return found
        most = {row: min(_GROWTH * len(ids) + _SLACK, limit - 1) for row, ids in prompts.items()}
        beams = self.search(list(prompts.values()), self.settings.beams, max(most.values()))
        for row, beam in zip(prompts, beams, strict=True):
            source, whole = sources[row], (each for each in beam if len(each.ids) < most[row])
            written = ((prompter.text(ids, source.shown), score) for ids, score in whole)
            found[row] = list(drafts(source, written, segments[row].context))
        return found

    def style_probabilities(self, segments: Sequence[Segment]) -> np.ndarray:
        """Without a classifier they are all 0, and the model's judge gives the scores."""
        if not self.scorer:
            return np.zeros((len(segments), len(self.styles)))
        return self.scorer.probabilities([s.text for s in segments], [s.context for s in segments])

    def settled(self, target: int) -> float:
        return max(self.settings.settled, self.scorer.settled[target]) if self.scorer else np.inf
