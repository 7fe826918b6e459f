"""Write and read a run folder. docs/data-format.md describes it."""
