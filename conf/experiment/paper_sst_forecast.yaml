# @package _global_
# Ten sea sensors to 4 coefficients over 100 weeks (Maulik et al. 2020, section 3.1.2).
defaults:
  - override /task: forecast
  - override /model: paper_pnn
  - override /dataset: sst
dataset:
  bounds: [null, null]
  weights: points
calibrate: false
task:
  modes: 4
  horizon: 100
  stride: 100  # each forecast is 100 whole fields
model:
  target_scaling: unit_range
