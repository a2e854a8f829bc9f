"""Parameter studies: fields interpolated between runs, after aligning what moves."""
