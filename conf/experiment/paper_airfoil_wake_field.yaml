# @package _global_
# The flapped airfoil's wake from five surface sensors (Maulik et al. 2020, section 3.3.2).
defaults:
  - override /task: field
  - override /model: paper_pnn
  - override /dataset: airfoil_wake
calibrate: false
model:
  epochs: 40  # a cap: the network has 350 million weights, and needs about 10 GB
