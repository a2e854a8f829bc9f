"""Finished runs and sweeps, logged to Weights & Biases."""

from flowuq.tracking.logger import Logger, SweepInfo

__all__ = ["Logger", "SweepInfo"]
