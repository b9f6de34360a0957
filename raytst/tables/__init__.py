"""Bytes to rows and back. Nothing here knows of styles."""
