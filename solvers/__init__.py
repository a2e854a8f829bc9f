"""Physics: arrays in, arrays out."""
