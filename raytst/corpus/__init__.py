"""Reading users' files, making splits, the named corpora and the demo."""
