"""An editor that searches for the fewest fluent edits that give a sentence its new style."""
