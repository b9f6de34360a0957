"""What SA-MLM, RACoLN and the editor share: a word vocabulary, two classifiers, and masks."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from raytst.methods.base import WEIGHTS, Candidate, Method, RunKind, Segment
from raytst.methods.word.masks import StyleMasks
from raytst.methods.word.settings import WordSettings
from raytst.methods.word.spelling import STYLE_WORD_SCORE, StyleWords
from raytst.networks.attribution import Attribution, attribute
from raytst.networks.batch import Batch, by_length, pad
from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.stages.base import Store
from raytst.stages.helpers import TrainedClassifier, examples_of
from raytst.stages.stream import Stream
from raytst.stages.tokens import Tokens
from raytst.text.edits import Splice, apply_edits, apply_splices, render
from raytst.text.tokens import NUMBER, words
from raytst.text.vocabulary import Vocabulary
from raytst.training.examples import Examples, TrainingSet

S = TypeVar("S", bound=WordSettings)

VOCABULARY = "vocabulary.json"
_ENOUGH_ROWS = 3000  # with fewer, a model without pretraining learns only the simplest swaps
_CHECKED_WORDS = 4000  # a misspelt word is looked for among this many of the commonest


class WordMethod(Method[S]):
    """A method that replaces, inserts or deletes words of a vocabulary.

    It has two frozen helpers. The style marker gives each token's attribution. The style
    classifier, which is stored as `guide`, gives the style loss and each rewrite's score.
    """

    is_greedy: ClassVar[bool] = False  # if so, further rewrites cost far more than the first

    def __init__(self, settings: S, vocabulary: Vocabulary, styles: Sequence[str]) -> None:
        super().__init__(settings, styles)
        self.vocabulary = vocabulary
        self.helpers = nn.ModuleDict(
            {
                name: Classifier(spec, len(vocabulary), len(styles)).requires_grad_(False)
                for name, spec in self.helper_specs(settings).items()
            }
        )

    # What each method of the family adds.

    @classmethod
    def helper_specs(cls, settings: S) -> dict[str, ClassifierSpec]:
        """Two separately initialised BiGRU classifiers, unless a method wants others."""
        width, epochs = settings.classifier_width, settings.classifier_epochs
        return {
            name: ClassifierSpec("gru", True, width, 2 * settings.seed + index, epochs=epochs)
            for index, name in enumerate(("marker", "guide"))
        }

    @classmethod
    def attribution(cls, settings: S) -> Attribution:
        return "vanilla_attention"

    @classmethod
    def style_mask(cls, settings: S, attributions: Tensor, text: Tensor) -> Tensor:
        """How much of each token training is to hide, from 0 to 1: [batch, time]."""
        return attributions

    @classmethod
    def style_mask_settings(cls, settings: S) -> dict[str, Any]:
        """The settings that `style_mask` reads. Its results are cached by them."""
        return {}

    def begin(self, examples: Examples) -> None:
        """Before training, take from the examples what is counted and not learnt."""

    @abstractmethod
    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        """Up to `count` ways to move each row to the style in `batch.styles`, best first."""

    @abstractmethod
    def masked_tokens(self, attributions: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """The tokens that the method would hide, for showing to the user."""

    def can_read(self, word: str) -> bool:
        """A word that the model cannot read stays as it is."""
        return word in self.vocabulary

    def attributions(self, batch: Batch) -> Tensor:
        return attribute(self.marker, batch, self.attribution(self.settings))

    def old_style_words(self, batch: Batch) -> Tensor:
        """The masked tokens that have another style than the target even alone: [batch, time]."""
        masked = self.masked_tokens(self.attributions(batch), batch, ~batch.text)
        alone = self.style_classifier.probabilities(batch.ids[masked][:, None].tolist())
        score, style = alone.to(self.device).max(-1)
        is_old = (score > STYLE_WORD_SCORE) & (style != batch.styles[masked.nonzero()[:, 0]])
        return masked.index_put((masked,), is_old)

    def probabilities(self, batch: Batch) -> Tensor:
        return self.style_classifier(batch.ids, batch.lengths).logits.softmax(-1)

    @property
    def style_classifier(self) -> Classifier:
        return cast(Classifier, self.helpers["guide"])

    @property
    def marker(self) -> Classifier:
        return cast(Classifier, self.helpers["marker"])

    @property
    def device(self) -> torch.device:
        return self.marker.output.weight.device

    def other_styles(self, styles: Tensor) -> Tensor:
        """A random style other than each row's own."""
        return (styles + torch.randint_like(styles, 1, len(self.styles))) % len(self.styles)

    # Training and storing.

    @classmethod
    def stages(cls, settings: S, run: RunKind = RunKind()) -> dict[str, Any]:
        tokens = Tokens(
            settings.max_tokens, settings.min_count, settings.max_words, settings.min_rows
        )
        helpers = {n: TrainedClassifier(tokens, s) for n, s in cls.helper_specs(settings).items()}
        rule, inputs = partial(cls.style_mask, settings), cls.style_mask_settings(settings)
        masks = StyleMasks(helpers["marker"], cls.attribution(settings), rule, (cls.name, inputs))
        return {"tokens": tokens, **helpers, "masks": masks}

    @classmethod
    def enough_rows(cls, settings: S) -> int:
        return _ENOUGH_ROWS

    @classmethod
    def untrained(cls, settings: S, store: Store) -> tuple[Self, TrainingSet]:
        stages = cls.stages(settings)
        model = cls(settings, stages["tokens"].vocabulary(store), store.styles)
        for name, helper in model.helpers.items():
            helper.load_state_dict(stages[name].load(store).state_dict())
        examples = examples_of(store, stages["masks"], "train")
        model.begin(examples)
        stream = Stream(store.files(stages["masks"]))
        return model, examples if stream.fits else stream

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / VOCABULARY).write_text(json.dumps(self.vocabulary.words))

    @classmethod
    def load(cls, settings: S, styles: Sequence[str], folder: Path) -> Self:
        model = cls(settings, Vocabulary(json.loads((folder / VOCABULARY).read_bytes())), styles)
        model.load_weights(folder)
        return model

    def load_weights(self, folder: Path) -> None:
        self.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))

    # From text to ids, and from splices back to text.

    def generate(self, segments: Sequence[Segment]) -> list[list[Candidate]]:
        segments = [self._with_unread_locked(segment) for segment in segments]
        found: list[list[Candidate]] = [[] for _ in segments]
        blocked = self._with_style_kept(segments) if self.settings.respects_kept_style else set()
        rows = [row for row, s in enumerate(segments) if len(s.locked) < len(s.tokens)]
        if not (rows := [row for row in rows if row not in blocked]):
            return found
        editable = [
            replace(segment, count=1) if self.is_greedy and not segment.varied else segment
            for segment in (segments[row] for row in rows)
        ]
        strength = torch.tensor([segment.strength for segment in editable], device=self.device)
        proposals = self.propose(*self._inputs(editable), strength, max(s.count for s in editable))
        ways = [
            (row, segment, splices)
            for row, segment, several in zip(rows, editable, proposals, strict=True)
            for splices in several[: segment.count]
        ]
        rewritten = [apply_splices(_words(segment), splices) for _, segment, splices in ways]
        probabilities = self._classify([segment for _, segment, _ in ways], rewritten)
        for (row, segment, splices), scores in zip(ways, probabilities, strict=True):
            edits = render(
                segment.text, segment.tokens, splices, segment.locked, self.vocabulary.dotted_i
            )
            found[row].append(Candidate(apply_edits(segment.text, edits), edits, scores))
        return found

    def style_probabilities(self, segments: Sequence[Segment]) -> np.ndarray:
        return self._classify(segments, [_words(segment) for segment in segments])

    def mask(self, segments: Sequence[Segment]) -> list[list[tuple[float, bool]]]:
        batch, locked = self._inputs([self._with_unread_locked(segment) for segment in segments])
        attributions = self.attributions(batch)
        masked = self.masked_tokens(attributions, batch, locked)
        return [
            list(zip(scores[text].tolist(), flags[text].tolist(), strict=True))
            for scores, flags, text in zip(attributions, masked, batch.text, strict=True)
        ]

    def batch_of(
        self, texts: Sequence[list[str]], contexts: Sequence[str], targets: Sequence[int] | None
    ) -> Batch:
        encode, most = self.vocabulary.encode_row, self.settings.max_tokens
        ends = {context: words(context)[-most:] for context in set(contexts)}
        rows = [encode(text, ends[context]) for text, context in zip(texts, contexts, strict=True)]
        batch = Batch.of([ids for ids, _ in rows], targets, [offset for _, offset in rows])
        return replace(batch, words=texts).to(self.device)

    def _with_style_kept(self, segments: Sequence[Segment]) -> set[int]:
        """The rows whose old style lies in a word that must be kept.

        A rewrite could only put a word of the target style beside it, as in "awful great", which
        fools the classifiers and no reader.
        """
        kept = [[not t.fixed and t.word in self.vocabulary for t in s.locked] for s in segments]
        if not (rows := [row for row, flags in enumerate(kept) if any(flags)]):
            return set()
        batch, locked = self._inputs([segments[row] for row in rows])
        writable = torch.tensor(self.vocabulary.writable, device=self.device)[batch.ids]
        blocked = (self.old_style_words(batch) & locked & writable & batch.text).any(1)
        return {row for row, flag in zip(rows, blocked.tolist(), strict=True) if flag}

    def _with_unread_locked(self, segment: Segment) -> Segment:
        unread = (token for token in segment.tokens if not self.can_read(token.word))
        return replace(segment, locked={*segment.locked, *unread})

    def _inputs(self, segments: Sequence[Segment]) -> tuple[Batch, Tensor]:
        """The batch, and which of its tokens are locked. A context is."""
        contexts, targets = [s.context for s in segments], [s.target for s in segments]
        batch = self.batch_of([_words(segment) for segment in segments], contexts, targets)
        locked = [
            [True] * offset + [token in segment.locked for token in segment.tokens]
            for segment, offset in zip(segments, batch.offsets.tolist(), strict=True)
        ]
        return batch, pad(locked, np.bool_).to(self.device)

    def _classify(self, segments: Sequence[Segment], texts: Sequence[list[str]]) -> np.ndarray:
        """`texts` are the segments' words, or their rewrites'."""
        result = self._probabilities_of(texts, [segment.context for segment in segments])
        for row, (segment, text) in enumerate(zip(segments, texts, strict=True)):
            # A misspelt word of another style, such as "terrrible", counts twice as much as the
            # classifier. "aw3ful" is tokenised as a number, so numbers are looked up too.
            unread = [word for word in text if not self.can_read(word)]
            unread += [
                segment.text[t.start : t.end].lower() for t in segment.tokens if t.word == NUMBER
            ]
            for word in unread:
                meant = self._style_words.meant_by(word)
                if meant is not None and meant.argmax() != segment.target:
                    result[row] = (result[row] + 2 * meant) / 3
                    break
        return result

    def _probabilities_of(self, texts: Sequence[list[str]], contexts: Sequence[str]) -> np.ndarray:
        result = np.empty((len(texts), len(self.styles)), np.float32)
        for rows in by_length([len(text) for text in texts], tokens=2048):
            batch = self.batch_of([texts[r] for r in rows], [contexts[r] for r in rows], None)
            result[rows] = self.probabilities(batch).cpu().numpy()
        return result

    @cached_property
    def _style_words(self) -> StyleWords:
        common = self.vocabulary.words[:_CHECKED_WORDS]
        alone = self.style_classifier.probabilities([[i] for i in self.vocabulary.encode(common)])
        probabilities = dict(zip(common, alone.numpy(), strict=True))
        return StyleWords(probabilities)


def _words(segment: Segment) -> list[str]:
    return [token.word for token in segment.tokens]
