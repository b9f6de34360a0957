"""seq2seq: fine-tune a pretrained encoder-decoder on pairs, telling it the target style."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy, pad

from raytst.console import warn
from raytst.errors import UserError
from raytst.methods.base import Candidate, Method, Segment, Teaching
from raytst.methods.seq2seq import network, rehearsal
from raytst.methods.seq2seq.card import model_card
from raytst.methods.seq2seq.examples import IGNORED, PairBatch, PairExamples
from raytst.methods.seq2seq.prompts import Pieces
from raytst.methods.seq2seq.ranking import Draft, drafts, ranked
from raytst.methods.seq2seq.scorer import Scorer
from raytst.methods.seq2seq.search import Search, best_search
from raytst.methods.seq2seq.settings import Seq2SeqSettings
from raytst.methods.seq2seq.spans import Guarded
from raytst.methods.seq2seq.stages import Base, Pairs
from raytst.methods.settings import Range
from raytst.networks.batch import Batch
from raytst.networks.classifier import ClassifierSpec
from raytst.networks.pretrained import files_of, open_packed, position_limit
from raytst.stages.base import ROWS, Stage, Store
from raytst.stages.helpers import TrainedClassifier
from raytst.stages.shards import read_sample, read_split
from raytst.stages.stream import Stream
from raytst.stages.tokens import Tokens
from raytst.storage import Location
from raytst.training.examples import TrainingSet
from raytst.training.phase import Loss, Phase

_GROWTH, _SLACK = 2, 16  # a rewrite may have so many times its prompt's pieces, and so many more


class Seq2Seq(Method[Seq2SeqSettings]):
    name = "seq2seq"
    settings_type = Seq2SeqSettings
    search_space = {"learning_rate": Range(3e-5, 5e-4, log=True), "style_weight": Range(1, 10)}
    implies_quality = is_large = generates = True
    seen: Tensor | None  # the pieces that occur in the training pairs, in order

    def __init__(
        self,
        settings: Seq2SeqSettings,
        styles: Sequence[str],
        files: Mapping[str, bytes],
        scorer: Scorer,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(settings, styles)
        self.network = open_packed(files, network.FOLDER, "AutoModelForSeq2SeqLM", dropout)
        self.scorer = scorer
        self.rehearsal: dict[str, bytes] = {}
        self.tokenizer_files = network.tokenizer_files(files)
        self.positions = position_limit(self.network)
        self.revises = False  # whether it goes on from an earlier model
        self.register_buffer("seen", None, persistent=False)

    @cached_property
    def pieces(self) -> Pieces:
        return Pieces(self.tokenizer_files[network.TOKENIZER].decode())

    @cached_property
    def search(self) -> Search:
        return best_search(network.merged(self.network), self.tokenizer_files)

    @classmethod
    def stages(cls, settings: Seq2SeqSettings) -> dict[str, Stage]:
        base, classifier = Base(settings.base, bool(settings.lora)), _classifier(settings)
        return {
            "base": base,
            "pairs": Pairs(base),
            "tokens": classifier.tokens,
            "style classifier": classifier,
        }

    @classmethod
    def teaching(cls, settings: Seq2SeqSettings) -> Teaching:
        return Teaching(
            settings.teacher,
            settings.teacher_budget,
            settings.teacher_rows,
            settings.min_quality,
            settings.turned_share,
        )

    @classmethod
    def earlier(cls, settings: Seq2SeqSettings) -> Location | None:
        return Base(settings.base).earlier

    @classmethod
    def untrained(cls, settings: Seq2SeqSettings, store: Store) -> tuple[Self, TrainingSet]:
        """An earlier model that knows these targets lends its styles and its classifier too."""
        base, targets = Base(settings.base), store.targets or store.styles
        files, stream = base.load(store), Stream(store.files(Pairs(base)))
        dropout = settings.dropout_for(len(stream))
        earlier = json.loads(files.get("model.json", "{}"))
        if earlier and {*targets} <= {*earlier["styles"]}:
            model = cls(settings, earlier["styles"], files, Scorer.load(files), dropout)
            learnt = {*targets, *(earlier["targets"] or model.styles)}
            model.targets, model.revises = [s for s in model.styles if s in learnt], True
        else:
            model = cls(settings, store.styles, files, _new_scorer(settings, store), dropout)
        model.network = network.trainable(model.network, settings.lora, settings.lora_scale)
        is_held = stream.fits or model.revises
        table = read_split(stream.folder, "train") if is_held else read_sample(stream.folder)
        model._check_lengths(table, len(stream))
        table = model._fitting(table).select(rehearsal.COLUMNS.names).cast(rehearsal.COLUMNS)
        learnt_from = rehearsal.read(files if model.revises else {})
        model.rehearsal = rehearsal.kept(table, learnt_from, settings.rehearsal)
        if model.revises:
            table = rehearsal.mixed(table, learnt_from, settings.epochs_for(len(table)))
        if is_held:
            examples = PairExamples.from_table(table)
            if len(examples) >= settings.narrowed_from:
                model.seen = torch.from_numpy(np.unique(examples.ids)).long()
            return model, examples
        return model, Stream(stream.folder, lambda t: PairExamples.from_table(model._fitting(t)))

    def _fitting(self, table: pa.Table) -> pa.Table:
        every = PairExamples.from_table(table)
        return table.filter(
            np.maximum(every.offsets, every.lengths - every.offsets) <= self.positions
        )

    def _check_lengths(self, sample: pa.Table, pairs: int) -> None:
        limit, fitting = f"the base's {self.positions} pieces", len(self._fitting(sample))
        if not fitting:
            raise UserError(f"no pair fits {limit}. Choose another base.")
        if over := round(pairs * (1 - fitting / len(sample))):
            warn(f"{'about ' * (len(sample) < pairs)}{over:,} pairs are over {limit}, and left out")

    def phases(self, rows: int) -> list[Phase]:
        settings = self.settings
        size = settings.batch_size_for(rows)
        return [
            Phase(
                "fine-tuning",
                self.losses,
                [parameter for parameter in self.parameters() if parameter.requires_grad],
                settings.steps(1 if self.revises else settings.epochs_for(rows), rows, size),
                size,
                settings.learning_rate * (settings.revision_rate if self.revises else 1),
                validations=1 if self.revises else 2,
                decay=settings.decay,
            )
        ]

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """The softmax over all pieces is a third of the work, so most steps take only those seen.

        The other steps hold down what a base likes to write and no pair has, such as T5's masks.
        """
        assert isinstance(batch, PairBatch)
        start, labels = self.network.generation_config.decoder_start_token_id, batch.labels
        inputs = {
            "input_ids": batch.ids,
            "attention_mask": batch.real.long(),
            "decoder_input_ids": pad(labels[:, :-1].clamp(min=0), (1, 0), value=start),
            "use_cache": False,
        }
        real, rows = labels != IGNORED, {}
        if self.training and self.seen is not None and torch.rand(()) < self.settings.narrowed:
            rows = network.output_rows(self.network, self.seen)
            labels = torch.searchsorted(self.seen, labels).where(real, IGNORED)
        logits = functional_call(self.network, rows, kwargs=inputs, tie_weights=False).logits
        total = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
        return {"rewrite": Loss(total, real.sum())}

    def generate(self, segments: Sequence[Segment]) -> list[list[Candidate]]:
        candidates, sources = [], self.style_probabilities(segments)
        found = self.drafts(segments)
        texts = [draft.text for each in found for draft in each]
        contexts = [s.context for s, each in zip(segments, found, strict=True) for _ in each]
        ends = np.cumsum([len(each) for each in found])[:-1]
        scores = np.split(self.scorer.probabilities(texts, contexts), ends)
        for segment, source, own, probabilities in zip(
            segments, sources, found, scores, strict=True
        ):
            must_change = source[segment.target] < self.settings.settled
            candidates.append(ranked(segment, own, probabilities, must_change, self.settings))
        return candidates

    def drafts(self, segments: Sequence[Segment]) -> list[list[Draft]]:
        """A segment that the base cannot read whole gets none."""
        pieces = self.pieces
        sources = [Guarded(s.text, s.tokens, s.locked, pieces.spellable) for s in segments]
        prompts = {
            row: ids
            for row, (s, source) in enumerate(zip(segments, sources, strict=True))
            if len(ids := pieces.of_prompt(self.styles[s.target], source.shown, s.context))
            <= self.positions
        }
        found: list[list[Draft]] = [[] for _ in segments]
        if not prompts:
            return found
        most = {
            r: min(_GROWTH * len(ids) + _SLACK, self.positions - 1) for r, ids in prompts.items()
        }
        beams = self.search(list(prompts.values()), self.settings.beams, max(most.values()))
        for row, beam in zip(prompts, beams, strict=True):
            written = ((pieces.text(ids), score) for ids, score in beam if len(ids) < most[row])
            found[row] = list(drafts(sources[row], written))
        return found

    def style_probabilities(self, segments: Sequence[Segment]) -> np.ndarray:
        return self.scorer.probabilities([s.text for s in segments], [s.context for s in segments])

    def settled(self, target: int) -> float:
        return max(self.settings.settled, self.scorer.settled[target])

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """What a checkpoint needs. The frozen rest comes from the stages again."""
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}

    @torch.no_grad()
    def load_state_dict(
        self, state_dict: Mapping[str, Any], *arguments: Any, **options: Any
    ) -> Any:
        for name, tensor in self.state_dict().items():
            tensor.copy_(state_dict[name])

    def save(self, folder: Path) -> None:
        card = {
            f"{network.FOLDER}README.md": model_card(self.settings, self.targets or self.styles)
        }
        weights = files_of(network.merged(self.network), network.FOLDER)
        files = self.tokenizer_files | weights | card | self.scorer.save() | self.rehearsal
        Location.of(folder).write_files(files)

    @classmethod
    def load(cls, settings: Seq2SeqSettings, styles: Sequence[str], folder: Path) -> Self:
        files = Location.of(folder).read_files()
        return cls(settings, styles, files, Scorer.load(files))


def _classifier(settings: Seq2SeqSettings) -> TrainedClassifier:
    spec = ClassifierSpec("gru", True, 64, settings.seed)
    return TrainedClassifier(Tokens(settings.max_tokens), spec)


def _new_scorer(settings: Seq2SeqSettings, store: Store) -> Scorer:
    stage = _classifier(settings)
    scorer = Scorer(stage.load(store), stage.tokens.vocabulary(store))
    dev = read_split(store.files(ROWS), "dev").to_pylist()
    for target, style in enumerate(store.styles):
        rows = [
            row
            for row in dev
            if row.get("to", style) == style
            and row["style"] != target
            and row["text"] != row.get("rewrite")
        ]
        texts, contexts = ([row[name] for row in rows] for name in ("text", "context"))
        scorer.calibrate(target, texts, contexts, settings.left_alone)
    return scorer
