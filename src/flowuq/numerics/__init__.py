"""POD, and algebra on matrices too large to handle whole."""
