"""`make bench`: each figure is a ratio or a count from one run, beside its target."""
