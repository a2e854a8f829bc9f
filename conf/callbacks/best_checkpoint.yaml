# Keeps the Lightning checkpoint with the least held-out loss, under the run folder's logs/.
best_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: val_loss
