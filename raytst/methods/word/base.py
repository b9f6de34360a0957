"""What SA-MLM, RACoLN and the editor share: a word vocabulary, two classifiers, and masks."""

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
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
from raytst.methods.word.spelling import StyleWords
from raytst.networks.attribution import Attribution, attribute
from raytst.networks.batch import Batch, by_length, pad
from raytst.networks.classifier import Classifier, ClassifierSpec
from raytst.networks.pretrained import ASSETS
from raytst.stages.base import Store
from raytst.stages.helpers import TrainedClassifier, examples_of
from raytst.stages.stream import Stream
from raytst.stages.tokens import Tokens
from raytst.text.edits import Splice, apply_edits, apply_splices, render
from raytst.text.tokens import NUMBER, words
from raytst.text.vocabulary import SEPARATOR, UNKNOWN, Vocabulary
from raytst.training.examples import Examples, TrainingSet

S = TypeVar("S", bound=WordSettings)

VOCABULARY = "vocabulary.json"
_ENOUGH_ROWS = 3000  # to learn a language from nothing, for more than the plainest swaps


class WordMethod(Method[S]):
    """A method that replaces, inserts or deletes words of a vocabulary.

    It has two frozen helpers. The style marker gives each token's attribution. The style
    classifier, which is stored as `guide`, gives the style loss and each rewrite's score.
    """

    is_greedy: ClassVar[bool] = False  # each further proposal costs it as much as the first

    def __init__(
        self,
        settings: S,
        vocabulary: Vocabulary,
        styles: Sequence[str],
        files: Mapping[str, bytes] = {},
    ) -> None:
        """`files` describe a pretrained encoder, for a method that has one."""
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

    def begin(self, examples: Examples, files: Mapping[str, bytes]) -> None:
        """Take what is not trained, such as counts and pretrained weights, before training."""

    @abstractmethod
    def propose(
        self, batch: Batch, locked: Tensor, strength: Tensor, count: int
    ) -> list[list[list[Splice]]]:
        """Up to `count` ways to move each row to the style in `batch.styles`, best first."""

    @abstractmethod
    def masked_tokens(self, attributions: Tensor, batch: Batch, locked: Tensor) -> Tensor:
        """The tokens that the method would hide, for showing to the user."""

    def other_words(
        self, rewrite: Callable[[Tensor], list[list[Splice]]], rows: int, count: int
    ) -> list[list[list[Splice]]]:
        """Proposals of a greedy `rewrite`: each may not use the rarest new word of any before it.

        `rewrite` takes the words that are barred: [batch, words].
        """
        barred = torch.zeros(rows, len(self.vocabulary), dtype=torch.bool, device=self.device)
        found: list[list[list[Splice]]] = [[] for _ in range(rows)]
        for _ in range(count):
            for row, splices in enumerate(rewrite(barred)):
                if splices not in found[row]:
                    found[row].append(splices)
                new = self.vocabulary.encode(word for splice in splices for word in splice.words)
                if new and count > 1:
                    barred[row, max(new)] = True
        return found

    def can_read(self, word: str) -> bool:
        """A model has no grounds to change a word that it cannot read."""
        return word in self.vocabulary

    def attributions(self, batch: Batch) -> Tensor:
        return attribute(self.marker, batch, self.attribution(self.settings))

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
        tokens = Tokens(settings.max_tokens, settings.min_count, settings.max_words)
        helpers = {n: TrainedClassifier(tokens, s) for n, s in cls.helper_specs(settings).items()}
        rule, inputs = partial(cls.style_mask, settings), cls.style_mask_settings(settings)
        masks = StyleMasks(helpers["marker"], cls.attribution(settings), rule, (cls.name, inputs))
        return {"tokens": tokens, **helpers, "masks": masks}

    @classmethod
    def enough_rows(cls, settings: S) -> int:
        return 0 if getattr(settings, "encoder", None) else _ENOUGH_ROWS

    @classmethod
    def untrained(cls, settings: S, store: Store) -> tuple[Self, TrainingSet]:
        stages = cls.stages(settings)
        files = stages["encoder"].load(store) if "encoder" in stages else {}
        model = cls(settings, stages["tokens"].vocabulary(store), store.styles, files)
        for name, helper in model.helpers.items():
            helper.load_state_dict(stages[name].load(store).state_dict())
        examples = examples_of(store, stages["masks"], "train")
        model.begin(examples, files)
        stream = Stream(store.files(stages["masks"]))
        return model, examples if stream.fits else stream

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / VOCABULARY).write_text(json.dumps(self.vocabulary.words))

    @classmethod
    def load(cls, settings: S, styles: Sequence[str], folder: Path) -> Self:
        vocabulary = Vocabulary(json.loads((folder / VOCABULARY).read_bytes()))
        files = {name: (folder / name).read_bytes() for name in ASSETS if (folder / name).exists()}
        model = cls(settings, vocabulary, styles, files)
        model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        return model

    # From text to ids, and from splices back to text.

    def generate(self, segments: Sequence[Segment]) -> list[list[Candidate]]:
        segments = [self._with_unread_locked(segment) for segment in segments]
        found: list[list[Candidate]] = [[] for _ in segments]
        if not (rows := [row for row, s in enumerate(segments) if len(s.locked) < len(s.tokens)]):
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
        encode, most = self.vocabulary.encode, self.settings.max_tokens
        ids = {context: encode(words(context)[-most:]) for context in set(contexts)}
        prefixes = [[*ids[context], SEPARATOR] if ids[context] else [] for context in contexts]
        rows = [p + (encode(text) or [UNKNOWN]) for p, text in zip(prefixes, texts, strict=True)]
        batch = Batch.of(rows, targets, [len(prefix) for prefix in prefixes])
        return replace(batch, words=texts).to(self.device)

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
            # An unread word that stands for another style's, as "terrrible" does, outvotes the
            # classifier by two to one. "aw3ful" is read as a number, so those are looked up too.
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
        common = self.vocabulary.words[: self.settings.checked_words]
        alone = self.style_classifier.probabilities([[i] for i in self.vocabulary.encode(common)])
        probabilities = dict(zip(common, alone.numpy(), strict=True))
        return StyleWords(probabilities, self.settings.style_word_score)


def _words(segment: Segment) -> list[str]:
    return [token.word for token in segment.tokens]
