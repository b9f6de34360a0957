"""seq2seq: a pretrained generator, fine-tuned on pairs."""
