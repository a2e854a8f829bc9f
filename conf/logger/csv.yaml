# metrics.csv under the run folder's logs/, in place of a W&B run.
_target_: pytorch_lightning.loggers.CSVLogger
