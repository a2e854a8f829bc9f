# @package _global_
dataset:
  _target_: flowuq.datamodules.sources.kolmogorov.Kolmogorov
  reynolds: 40       # one over the viscosity
  wavenumber: 4      # of the force, amplitude · sin(wavenumber · y) along x
  amplitude: 1.0
  cells: 64          # along each side of the periodic square of side 2π
  field: vorticity   # or velocity
  snapshots: 2400
  interval: 0.5      # the time between them
  spin_up: 50        # the time before the first
  courant: 0.8       # the time step, as a fraction of the longest stable one
  seed: 0            # of the random start
sensors:
  count: 64
  placement: random
split:
  test: 0.25
