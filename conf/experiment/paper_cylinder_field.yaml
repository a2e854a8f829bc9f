# @package _global_
# The cylinder wake from five surface sensors (Maulik et al. 2020, section 3.3.1).
defaults:
  - override /task: field
  - override /model: paper_pnn
  - override /dataset: cylinder
calibrate: false
model:
  epochs: 150  # a cap: the network has 58 million weights
