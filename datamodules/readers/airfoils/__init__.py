"""Coordinate files and polars."""
