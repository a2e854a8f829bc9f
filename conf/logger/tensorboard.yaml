# TensorBoard events under the run folder's logs/. Needs the tensorboard extra.
_target_: pytorch_lightning.loggers.TensorBoardLogger
