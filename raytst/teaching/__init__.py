"""Pairs made by a teacher, for a corpus that has none."""
