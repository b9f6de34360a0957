"""Is this rewrite usable? Pretrained judges give features, and a calibration gives chances."""
