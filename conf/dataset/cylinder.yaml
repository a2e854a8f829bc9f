# @package _global_
# The wake of a circular cylinder, simulated on first use and then cached.
dataset:
  _target_: flowuq.datamodules.sources.cylinder.Cylinder
  reynolds: 100       # on the diameter; below about 47 the wake is steady
  resolution: 25      # cells across the diameter; the whole grid scales with it
  courant: 1.0        # the time step, as a fraction of the longest stable one
  tolerance: 0.0005   # settled once the wake repeats itself this closely
  time_limit: 400     # the longest wait for the wake to settle, in D/U
  field: vorticity    # or velocity
  snapshots: 200
  per_period: 24.618  # snapshots a shedding period; this fraction never repeats a phase
sensors:
  count: 5
  placement: surface
  probe: {x: 3.0, y: 0.5}
split:
  test: 0.5
