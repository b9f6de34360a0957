"""Load Hugging Face models, and have an encoder read raytst's words, one position each."""

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from raytst.errors import UserError
from raytst.networks.batch import within
from raytst.networks.hub import folder_of
from raytst.networks.tokenizer import bare_tokenizer
from raytst.text.tokens import NUMBER, PLACEHOLDERS
from raytst.text.vocabulary import SEPARATOR, SPECIALS, Vocabulary

CONFIG, TOKENIZER, WEIGHTS = "encoder.json", "tokenizer.json", "encoder.safetensors"
_ENCODER = "BERT-like model"
_SPELLINGS = dict.fromkeys(PLACEHOLDERS, "") | {NUMBER: "3", "n't": "not"}
# transformers would otherwise fetch kernels from the hub for a model on a GPU, and run them.
LOCAL_CODE_ONLY = {"trust_remote_code": False, "use_kernels": False}


@contextlib.contextmanager
def loading(name: str, kind: str = "model") -> Iterator[Any]:
    """Gives a quiet transformers, and turns its failure to load `name` into a plain error."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except UserError:
        raise
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"{name}: cannot be loaded: {reason}. "
            f"Name a {kind} on the Hugging Face hub, or a folder that holds one."
        ) from error


def load_pretrained(name: str, head: str, kind: str = "model") -> tuple[Any, Any]:
    """The tokenizer and the model, in float32 however it is stored."""
    folder = folder_of(name)
    with loading(name, kind) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = getattr(transformers, head).from_pretrained(folder, **LOCAL_CODE_ONLY)
    return tokenizer, model.float()


def position_limit(model: Any) -> int:
    """The most tokens that a model reads, its special ones included."""
    positions = getattr(model.config, "max_position_embeddings", -1)  # XLNet says -1 for no limit
    for name, module in model.named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None):
            positions -= module.padding_idx + 1  # models like RoBERTa count from there
    return positions if positions > 0 else sys.maxsize


def check_encoder(name: str, positions: int) -> None:
    """Refuse what is not a BERT-like model that reads so many tokens. No weights are fetched."""
    folder = folder_of(name)
    with loading(name, _ENCODER) as transformers:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        with torch.device("meta"):
            most = position_limit(transformers.AutoModel.from_config(config))
    if config.is_encoder_decoder or None in _special_ids(tokenizer) or not tokenizer.is_fast:
        raise UserError(
            f"encoder={name}: is not a text encoder with a fast tokenizer. Name a {_ENCODER}."
        )
    if positions > most:
        raise UserError(
            f"encoder={name}: reads {most} tokens, and these settings need {positions}. "
            "Lower max_tokens."
        )


def fetch_encoder(name: str, folder: Path) -> None:
    """Write the encoder `name`, from the hub or another folder, as three files."""
    tokenizer, model = load_pretrained(name, "AutoModel", _ENCODER)
    model.pooler = None
    config = {key: value for key, value in model.config.to_dict().items() if key[0] != "_"}
    folder.mkdir(exist_ok=True)
    (folder / CONFIG).write_text(json.dumps({"config": config, "marks": _special_ids(tokenizer)}))
    tokenizer.backend_tokenizer.save(str(folder / TOKENIZER), pretty=False)
    weights = {key: tensor.clone() for key, tensor in model.state_dict().items()}  # none tied
    safetensors.torch.save_file(weights, folder / WEIGHTS)


def _special_ids(tokenizer: Any) -> list[int | None]:
    return [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.unk_token_id]


class PretrainedEncoder(nn.Module):
    """A word's vector is the scaled sum of its pieces', so any word has one, seen or not."""

    vectors: Tensor  # [words, width]

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        super().__init__()
        import transformers

        self.texts = {name: (folder / name).read_text("utf-8") for name in (CONFIG, TOKENIZER)}
        card = json.loads(self.texts[CONFIG])
        # Dropout costs a CPU a third of a step, and so short a fine-tuning does not need it.
        config: Any = {k: 0.0 if "dropout" in k and v else v for k, v in card["config"].items()}
        self.model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**config), attn_implementation="eager"
        ).float()  # the config names the precision that it was published in
        self.model.pooler = None
        self.model.get_input_embeddings().requires_grad_(False)
        self.width: int = self.model.config.hidden_size
        self.first, self.separator, self.unknown = card["marks"]
        self.tokenizer = bare_tokenizer(self.texts[TOKENIZER])
        self.vocabulary = vocabulary
        self.register_buffer("vectors", torch.zeros(len(vocabulary), self.pieces.size(1)))

    @property
    def pieces(self) -> Tensor:
        table: Tensor = self.model.get_input_embeddings().weight
        return table

    def save_description(self, folder: Path) -> None:
        """The config and the tokenizer. The weights are saved with the model that holds this."""
        for name, text in self.texts.items():
            (folder / name).write_text(text, "utf-8")

    def load_pretrained_weights(self, folder: Path) -> None:
        self.model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        self.vectors[:SPECIALS] = self.pieces[self.unknown]
        self.vectors[SEPARATOR] = self.pieces[self.separator]
        self.vectors[SPECIALS:] = self.embed(self.vocabulary.words)

    def embed(self, words: Sequence[str]) -> Tensor:
        """The words' vectors: [words, width]."""
        bags = []
        for word in words:
            found = self.tokenizer.encode(
                " " + _SPELLINGS.get(word, word), add_special_tokens=False
            )
            # Some tokenizers make a piece of the space alone, which says nothing of the word.
            pairs = zip(found.ids, found.tokens, strict=True)
            bags.append([id_ for id_, piece in pairs if piece.strip("▁Ġ")] or [self.unknown])
        device = self.pieces.device
        flat = torch.tensor([id_ for bag in bags for id_ in bag], dtype=torch.long, device=device)
        sizes = torch.tensor([len(bag) for bag in bags], dtype=torch.long, device=device)
        sums = embedding_bag(flat, self.pieces, sizes.cumsum(0) - sizes, mode="sum")
        return sums / sizes[:, None].sqrt()

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time, width] to [batch, time + 1, width]: each word's state, then the end's."""
        time = vectors.size(1) + 2
        inputs = pad(vectors, (0, 0, 1, 1))
        inputs = torch.where(
            within(lengths + 1, time)[..., None], inputs, self.pieces[self.separator]
        )
        inputs[:, 0] = self.pieces[self.first]
        output = self.model(inputs_embeds=inputs, attention_mask=within(lengths + 2, time).long())
        states: Tensor = output.last_hidden_state[:, 1:]
        return states
