"""The articles' published figures, and whether a run reproduces them."""
