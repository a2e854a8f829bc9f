# @package _global_
# The wake of a NACA 0012 airfoil with a Gurney flap, simulated on first use and then cached.
dataset:
  _target_: flowuq.datamodules.sources.airfoil_wake.AirfoilWake
  reynolds: 1000      # on the chord
  angle: 20           # of attack, in degrees
  flap: 0.1           # height, in chords; 0 for none
  resolution: 128     # cells along the chord; the whole grid scales with it
  courant: 1.0        # the time step, as a fraction of the longest stable one
  tolerance: 0.005    # settled once the wake repeats itself this closely
  time_limit: 150     # the longest wait for the wake to settle, in c/U
  field: vorticity    # or velocity
  snapshots: 200
  per_period: 49.382  # snapshots a period, which here holds two cycles; no phase comes twice
sensors:
  count: 5
  placement: surface
  probe: {x: 3.0, y: 0.5}
split:
  test: 0.5
