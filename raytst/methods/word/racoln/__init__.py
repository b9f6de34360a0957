"""RACoLN: Reverse Attention and Conditional Layer Normalization (Lee et al. 2021)."""
