# @package _global_
# Sea-surface temperature from ten sensors (Maulik et al. 2020, section 3.3.3).
defaults:
  - override /task: field
  - override /model: paper_pnn
  - override /dataset: sst
dataset:
  bounds: [null, null]
  weights: points
calibrate: false
model:
  epochs: 40  # a cap: on the weekly data the network has 180 million weights
