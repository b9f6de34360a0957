"""The metrics, and the scoring of any system's outputs."""
