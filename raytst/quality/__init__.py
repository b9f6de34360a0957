"""Is this rewrite usable? The `Judge` protocol, and the learnt judge that raytst ships."""
