"""Finished runs and sweeps, logged to Weights & Biases."""

from flowuq.experiment.tracking.logger import Logger, SweepInfo

__all__ = ["Logger", "SweepInfo"]
