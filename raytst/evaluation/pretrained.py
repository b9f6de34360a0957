"""Metrics that need a Hugging Face model."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raytst.corpus.columns import normal_label
from raytst.errors import UserError, import_extra, quoted
from raytst.evaluation.items import Item, plain
from raytst.evaluation.scores import Statistics
from raytst.networks.batch import by_length, pad
from raytst.networks.pretrained import load_pretrained, loading, position_limit
from raytst.training.precision import best_device

_BATCH_TOKENS = 1024


def _set_limit(tokenizer: Any, model: Any) -> None:
    """Many tokenizers are published without their model's limit."""
    tokenizer.model_max_length = min(tokenizer.model_max_length, position_limit(model))


def _check_length(name: str, tokenizer: Any, rows: Sequence[Sequence[int]]) -> None:
    if (longest := max(map(len, rows))) > (limit := tokenizer.model_max_length):
        raise UserError(
            f"{name}: reads {limit} tokens at most, and a text has {longest}. "
            "Choose a model that reads more."
        )


class _Pretrained:
    def __init__(self, name: str, head: str) -> None:
        self.tokenizer, model = load_pretrained(name, head)
        self.name, self.model = name, model.to(best_device()).eval()
        _set_limit(self.tokenizer, model)

    def batches(
        self, encodings: Sequence[Mapping[str, list[int]]]
    ) -> Iterator[tuple[list[int], dict[str, Tensor], Tensor]]:
        """Row numbers, the model's inputs padded on the right, and its logits."""
        rows = [encoding["input_ids"] for encoding in encodings]
        _check_length(self.name, self.tokenizer, rows)
        for group in by_length([len(row) for row in rows], _BATCH_TOKENS):
            inputs = {
                key: pad([encodings[row][key] for row in group], np.int64).to(self.model.device)
                for key in encodings[0]
            }
            padding = inputs["attention_mask"] == 0
            inputs["input_ids"].masked_fill_(padding, self.tokenizer.pad_token_id or 0)
            with torch.inference_mode():
                logits = self.model(**inputs).logits
            yield group, inputs, logits


class PretrainedClassifier(_Pretrained):
    """A classifier whose labels are matched to the styles by name, or else on dev."""

    def __init__(self, name: str, styles: Sequence[str], dev: Sequence[Item]) -> None:
        super().__init__(name, "AutoModelForSequenceClassification")
        labels = [normal_label(label) for _, label in sorted(self.model.config.id2label.items())]
        names = [normal_label(style) for style in styles]
        if set(names) <= set(labels):
            self.columns = {s: labels.index(n) for s, n in zip(styles, names, strict=True)}
            return
        logits = self._logits([item.text for item in dev], [item.context for item in dev])
        self.columns = {
            style: int(logits[[item.style == style for item in dev]].softmax(-1).mean(0).argmax())
            for style in styles
        }
        if len(set(self.columns.values())) < len(styles):
            raise UserError(
                f"{name}: its labels {quoted(labels)} cannot be matched to the styles "
                f"{quoted(styles)}. Rename the styles with --style, or choose another --judge."
            )

    def __call__(self, texts: Sequence[str], contexts: Sequence[str]) -> list[str]:
        styles, logits = list(self.columns), self._logits(texts, contexts)
        return [styles[index] for index in logits[:, list(self.columns.values())].argmax(-1)]

    def _logits(self, texts: Sequence[str], contexts: Sequence[str]) -> Tensor:
        pairs = (map(plain, (c, t) if c else (t,)) for t, c in zip(texts, contexts, strict=True))
        encodings = [self.tokenizer(*pair, return_attention_mask=True) for pair in pairs]
        result = torch.empty(len(encodings), self.model.config.num_labels)
        for group, _, logits in self.batches(encodings):
            result[group] = logits.cpu()
        return result


class PretrainedLanguageModel(_Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModelForCausalLM")

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, 2]: each text's negative log-probability, and its number of tokens."""
        start = self.tokenizer.bos_token_id
        start = self.tokenizer.eos_token_id if start is None else start
        rows = [
            [start, *self.tokenizer(text, add_special_tokens=False).input_ids] for text in texts
        ]
        result = np.zeros((len(rows), 2))
        encodings = [{"input_ids": row, "attention_mask": [1] * len(row)} for row in rows]
        for group, inputs, logits in self.batches(encodings):
            ids, real = inputs["input_ids"], inputs["attention_mask"]
            nats = -logits[:, :-1].log_softmax(-1).gather(2, ids[:, 1:, None])[..., 0]
            sums = torch.stack([(nats * real[:, 1:]).sum(1), real[:, 1:].sum(1)], 1)
            result[group] = sums.cpu().numpy()
        return result


class BertScore:
    def __init__(self, name: str) -> None:
        library = import_extra("bert_score", "research")
        with loading(name) as transformers:
            tuned = library.utils.model2layers  # the layers that its authors found best
            layers = tuned.get(name) or tuned.get(name.rpartition("/")[2])
            self.layers = layers or transformers.AutoConfig.from_pretrained(name).num_hidden_layers
            self._scorer = library.BERTScorer(name, self.layers, use_fast_tokenizer=True)
        # The library has no argument for the precision, and cuts a long text silently.
        self.name, self.tokenizer = name, self._scorer._tokenizer
        _set_limit(self.tokenizer, self._scorer._model.float())

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Statistics:
        kept = [row for row, output in enumerate(outputs) if output]  # an empty output scores 0
        scores = np.zeros((3, len(outputs)))
        if kept:
            others = [[text or "." for text in references[row]] for row in kept]
            texts = [*outputs, *itertools.chain.from_iterable(others)]
            _check_length(self.name, self.tokenizer, self.tokenizer(texts).input_ids)
            scores[:, kept] = torch.stack(self._scorer.score([outputs[r] for r in kept], others))
        return dict(zip(("bertscore_p", "bertscore_r", "bertscore_f1"), 100 * scores, strict=True))


class EncoderVectors(_Pretrained):
    """Word vectors from an encoder's input embeddings: the mean of a word's pieces."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModel")

    def __call__(self, wanted: set[str]) -> dict[str, np.ndarray]:
        table = self.model.get_input_embeddings().weight.detach().cpu().numpy()
        pieces = {w: self.tokenizer(f" {w}", add_special_tokens=False).input_ids for w in wanted}
        return {word: table[ids].mean(0) for word, ids in pieces.items() if ids}
