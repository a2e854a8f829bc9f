# @package _global_
# Gappy POD with 40 modes (Maulik et al. 2020, section 3.2).
defaults:
  - override /task: coefficients
  - override /model: gappy_pod
  - override /dataset: shallow_water
calibrate: false
