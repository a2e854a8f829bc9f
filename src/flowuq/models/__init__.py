"""One class for each `model=` choice, and the parts that they share."""
