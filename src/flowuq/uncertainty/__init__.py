"""The predictive distribution, and what calibrates, widens and scores it."""
