# Sensors to the value at one other point.
defaults:
  - field
  - _self_
_target_: flowuq.datamodules.tasks.Probe
point: ${sensors.probe}
