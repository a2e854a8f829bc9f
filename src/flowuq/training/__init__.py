"""From training snapshots to a calibrated surrogate. No test data comes this way."""
