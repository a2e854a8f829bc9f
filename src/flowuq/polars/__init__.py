"""Airfoil loads with error bars: the task, its theories, and the shipped model."""
