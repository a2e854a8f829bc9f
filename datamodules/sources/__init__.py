"""One class for each `dataset=` choice."""
