"""Judges, metrics, and the scoring of any system's outputs."""
