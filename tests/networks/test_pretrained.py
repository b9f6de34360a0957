"""Tiny Hugging Face models with random weights, stored as published ones are."""

from pathlib import Path

import pytest
import torch

from raytst.errors import UserError
from raytst.evaluation.pretrained import BertScore, PretrainedClassifier, PretrainedLanguageModel
from raytst.networks.pretrained import PretrainedEncoder, check_encoder, fetch_encoder
from raytst.text.vocabulary import Vocabulary

transformers = pytest.importorskip("transformers")

WORDS = ["the", "soup", "was", "cold", "good"]
POSITIONS = 12


def stored(folder, kind="bert", head="AutoModel", dtype=torch.float32):
    pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *WORDS]
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(pieces))
    (folder / "tokenizer_config.json").write_text(
        '{"tokenizer_class": "BertTokenizer", "bos_token": "[CLS]"}'
    )
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=POSITIONS,
        pad_token_id=1,
        initializer_range=0.5,
        id2label={0: "negative", 1: "positive"},
    )
    torch.manual_seed(0)
    # Rounded so that every precision stores the same numbers.
    model = getattr(transformers, head).from_config(config).bfloat16().half()
    model.to(dtype).save_pretrained(folder)
    return str(folder)


def encoded(name, words):
    check_encoder(name, len(words) + 2)
    fetch_encoder(name, folder := Path(name) / "fetched")
    vocabulary = Vocabulary(WORDS)
    encoder = PretrainedEncoder(folder, vocabulary).eval()
    encoder.load_pretrained_weights(folder)
    return encoder(encoder.vectors[None, vocabulary.encode(words)], torch.tensor([len(words)]))


def classified(name, texts, contexts):
    return PretrainedClassifier(name, ["negative", "positive"], [])._logits(texts, contexts)


def bert_score(name):
    pytest.importorskip("bert_score")
    return BertScore(name)


USES = {
    "encoder": ("bert", "AutoModel", lambda name: encoded(name, WORDS)),
    "classifier": (
        "bert",
        "AutoModelForSequenceClassification",
        lambda name: classified(name, ["cold soup"], [""]),
    ),
    "language model": (
        "gpt2",
        "AutoModelForCausalLM",
        lambda name: PretrainedLanguageModel(name)(["the soup was cold"]),
    ),
    "bertscore": ("bert", "AutoModel", lambda name: bert_score(name)(["cold soup"], [["good"]])),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("use", USES)
def test_a_model_stored_in_half_precision_runs_in_float32(use, dtype, tmp_path):
    kind, head, run = USES[use]
    half, full = (run(stored(tmp_path / str(d), kind, head, d)) for d in (dtype, torch.float32))
    torch.testing.assert_close(half, full, atol=1e-5, rtol=1e-5)


def test_a_classifier_reads_a_padded_pair_as_transformers_does(tmp_path):
    name = stored(tmp_path, head="AutoModelForSequenceClassification")
    contexts, texts = ["the soup was cold", "good"], ["cold soup", "soup"]
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        contexts, texts, padding=True, return_tensors="pt"
    )
    assert inputs["token_type_ids"].any()
    expected = transformers.AutoModelForSequenceClassification.from_pretrained(name)(**inputs)
    torch.testing.assert_close(classified(name, texts, contexts), expected.logits)


@pytest.mark.parametrize(("kind", "limit"), [("bert", POSITIONS), ("roberta", POSITIONS - 2)])
@pytest.mark.parametrize("use", ["encoder", "classifier", "bertscore"])
def test_the_longest_text_is_read_and_a_longer_one_refused(use, kind, limit, tmp_path):
    name = stored(tmp_path, kind, USES[use][1])
    read = {
        "encoder": lambda words: encoded(name, words),
        "classifier": lambda words: classified(name, [" ".join(words)], [""]),
        "bertscore": lambda words: bert_score(name)([" ".join(words)], [["good"]])["bertscore_p"],
    }[use]
    assert torch.as_tensor(read(["soup"] * (limit - 2))).isfinite().all()
    with pytest.raises(UserError, match=f"reads {limit} tokens"):
        read(["soup"] * (limit - 1))
