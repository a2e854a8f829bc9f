"""Fits the shipped model: the level of XFOIL, and then the tunnel's."""
