# @package _global_
# Thirty sensors and the time to 40 coefficients (Maulik et al. 2020, section 3.2).
defaults:
  - override /task: coefficients
  - override /model: paper_pnn
  - override /dataset: shallow_water
calibrate: false
model:
  target_scaling: unit_range
