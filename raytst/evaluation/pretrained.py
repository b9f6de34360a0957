"""Metrics that need a Hugging Face model."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from raytst.corpus.columns import normal_label
from raytst.errors import UserError, import_extra, quoted
from raytst.evaluation.items import Item, plain
from raytst.evaluation.scores import Statistics
from raytst.networks.batch import by_length, pad
from raytst.training.precision import best_device


@contextlib.contextmanager
def _loading(name: str) -> Iterator[Any]:
    transformers = import_extra("transformers", "pretrained")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"{name}: cannot be loaded ({reason}). Give a Hugging Face model's name or folder."
        ) from error


class _Pretrained:
    def __init__(self, name: str, head: str) -> None:
        with _loading(name) as transformers:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            self.model = getattr(transformers, head).from_pretrained(name).to(best_device()).eval()
        self.name = name

    def batches(self, rows: list[list[int]]) -> Iterator[tuple[list[int], Any, Any, Any]]:
        """Row numbers, ids, the mask of real tokens, and the model's logits."""
        if (longest := max(map(len, rows))) > self.tokenizer.model_max_length:
            raise UserError(
                f"{self.name}: reads {self.tokenizer.model_max_length} tokens at most, and a text "
                f"has {longest}. Choose a model that reads more."
            )
        for group in by_length([len(row) for row in rows], tokens=1024):
            real = pad([[1] * len(rows[row]) for row in group], np.int64).to(self.model.device)
            ids = pad([rows[row] for row in group], np.int64).to(self.model.device)
            ids = ids.masked_fill(real == 0, self.tokenizer.pad_token_id or 0)
            with torch.inference_mode():
                logits = self.model(input_ids=ids, attention_mask=real).logits
            yield group, ids, real, logits


class PretrainedJudge(_Pretrained):
    """A classifier whose labels are matched to the styles by name, or else by its dev verdicts."""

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
                f"{quoted(styles)}. Rename the styles with --style, or choose another judge."
            )

    def __call__(self, texts: Sequence[str], contexts: Sequence[str]) -> list[str]:
        styles, logits = list(self.columns), self._logits(texts, contexts)
        return [styles[index] for index in logits[:, list(self.columns.values())].argmax(-1)]

    def _logits(self, texts: Sequence[str], contexts: Sequence[str]) -> torch.Tensor:
        pairs = (map(plain, (c, t) if c else (t,)) for t, c in zip(texts, contexts, strict=True))
        rows = [self.tokenizer(*pair).input_ids for pair in pairs]
        result = torch.empty(len(rows), self.model.config.num_labels)
        for group, _, _, logits in self.batches(rows):
            result[group] = logits.float().cpu()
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
        for group, ids, real, logits in self.batches(rows):
            nats = -logits[:, :-1].float().log_softmax(-1).gather(2, ids[:, 1:, None])[..., 0]
            sums = torch.stack([(nats * real[:, 1:]).sum(1), real[:, 1:].sum(1)], 1)
            result[group] = sums.cpu().numpy()
        return result


class BertScore:
    def __init__(self, name: str) -> None:
        library = import_extra("bert_score", "research")
        with _loading(name) as transformers:
            tuned = library.utils.model2layers  # the layers that its authors found best
            layers = tuned.get(name) or tuned.get(name.rpartition("/")[2])
            self.layers = layers or transformers.AutoConfig.from_pretrained(name).num_hidden_layers
            self._scorer = library.BERTScorer(name, self.layers, use_fast_tokenizer=True)

    def __call__(self, outputs: Sequence[str], references: Sequence[Sequence[str]]) -> Statistics:
        kept = [row for row, output in enumerate(outputs) if output]  # an empty output scores 0
        scores = np.zeros((3, len(outputs)))
        if kept:
            others = [[text or "." for text in references[row]] for row in kept]
            scores[:, kept] = torch.stack(self._scorer.score([outputs[r] for r in kept], others))
        return dict(zip(("bertscore_p", "bertscore_r", "bertscore_f1"), 100 * scores, strict=True))


class EncoderVectors(_Pretrained):
    """Word vectors from an encoder's input embeddings: the mean of a word's pieces."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModel")

    def __call__(self, wanted: set[str]) -> dict[str, np.ndarray]:
        table = self.model.get_input_embeddings().weight.detach().float().cpu().numpy()
        pieces = {w: self.tokenizer(f" {w}", add_special_tokens=False).input_ids for w in wanted}
        return {word: table[ids].mean(0) for word, ids in pieces.items() if ids}
