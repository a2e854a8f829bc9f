# Sensors now to the coefficients and fields of the next steps.
defaults:
  - field
  - _self_
_target_: flowuq.datamodules.tasks.Forecast
modes: 32
horizon: 12  # steps ahead
stride: 1    # a test forecast starts every this many steps
