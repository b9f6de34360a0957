"""Read files as tables, and write tables to files. Nothing here knows of styles."""
