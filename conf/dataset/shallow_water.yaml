# @package _global_
dataset:
  _target_: flowuq.datamodules.sources.shallow_water.ShallowWater
  runs: 100          # one for each bump centre
  cells: 64          # along each side of the periodic unit square
  snapshots: 10      # in each run, evenly spaced, the last at `duration`
  duration: 0.1
  bump_height: 1.0   # above still water of depth 1
  bump_width: 0.05   # the Gaussian's standard deviation
  gravity: 9.8
  courant: 0.3       # bounds the time step; 0.001 with these defaults
  seed: 0            # of the Latin hypercube of centres
sensors:
  count: 30
  placement: random
  time_stamp: true
split:
  test: 10
