"""Tokens with offsets, the vocabulary, and edits to the user's own string."""
