"""Where to put sensors."""
