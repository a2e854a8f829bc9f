"""The `logger=` choice: Weights & Biases, or any Lightning logger."""

from flowuq.experiment.tracking.base import Logger, SweepInfo, Tracker
from flowuq.experiment.tracking.lightning_loggers import LightningLogger
from flowuq.experiment.tracking.weights_and_biases import WeightsAndBiases

__all__ = ["LightningLogger", "Logger", "SweepInfo", "Tracker", "WeightsAndBiases"]
