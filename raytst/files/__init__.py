"""Rewriting whole files, as streams."""
