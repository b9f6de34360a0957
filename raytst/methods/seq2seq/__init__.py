"""A pretrained encoder-decoder, fine-tuned on pairs."""
