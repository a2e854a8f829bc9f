# @package _global_
# One sea sensor from ten others (Maulik et al. 2020, section 3.3.3).
defaults:
  - override /task: probe
  - override /model: paper_pnn
  - override /dataset: sst
dataset:
  bounds: [null, null]
  weights: points
calibrate: false
