# @package _global_
# The bump's centre to 40 coefficients at 10 times (Maulik et al. 2020, section 3.1.1).
defaults:
  - override /task: trajectory
  - override /model: paper_pnn
  - override /dataset: shallow_water
calibrate: false
task:
  modes: 40
model:
  hidden: [8, 16, 64, 128, 256, 512]
  target_scaling: unit_range
  batch_size: 4
