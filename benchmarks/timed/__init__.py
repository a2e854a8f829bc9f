"""The parts of `speed.py`. Each is a function that yields the rows of a table."""
