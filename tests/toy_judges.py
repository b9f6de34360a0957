"""Tiny judges with random weights, of the real ones' architectures. Their figures mean nothing."""

import pytest
import torch

from raytst.quality.judges import JUDGES
from tests import toy_pairs, toys


def write_judges(folder):
    transformers, tokenizers = map(pytest.importorskip, ("transformers", "tokenizers"))
    trained = tokenizers.ByteLevelBPETokenizer()
    texts = [row.text for row in toys.TRAIN] + [side for pair in toy_pairs.PAIRS for side in pair]
    trained.train_from_iterator(
        map(str.lower, texts), 800, special_tokens=["<pad>", "<s>", "</s>"], show_progress=False
    )
    backend = tokenizers.Tokenizer.from_str(trained.to_str())
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    size = {"vocab_size": backend.get_vocab_size(), "hidden_size": 16, "intermediate_size": 16}
    size |= {"num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
    labels = ("contradiction", "entailment", "neutral")
    configs = {
        "entailment": transformers.DebertaV2Config(
            relative_attention=True,
            position_buckets=256,
            position_biased_input=False,
            pos_att_type=["p2c", "c2p"],
            pooler_hidden_size=16,
            id2label=dict(enumerate(labels)),
            label2id={label: index for index, label in enumerate(labels)},
            **size,
        ),
        "similarity": transformers.BertConfig(**size),
        "language": transformers.LlamaConfig(**size),
    }
    torch.manual_seed(0)
    for part, (name, head) in JUDGES.items():
        getattr(transformers, head).from_config(configs[part]).save_pretrained(folder / name)
        transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(
            folder / name
        )
    return folder
