"""The predictive distribution, and what calibrates, widens and bounds it."""
