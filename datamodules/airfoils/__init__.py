"""Airfoil files and tables: coordinates, polars, and the XFOIL runs that we train on."""
