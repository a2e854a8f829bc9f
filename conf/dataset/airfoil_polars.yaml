# @package _global_
defaults:
  - override /task: polar
  - override /model: pgml
dataset:
  _target_: flowuq.datamodules.sources.airfoil_polars.AirfoilPolars
  path: null         # your table, or a folder or glob of XFOIL polars; null is the paper's table
  coordinates: null  # the folder of your coordinate files; null is beside the polars
  generated: null    # run XFOIL on this many random shapes instead
sensors:
  history: 0
split:
  test: 2            # the last airfoils; in the paper's table, NACA 23012 and 23024
