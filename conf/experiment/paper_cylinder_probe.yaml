# @package _global_
# A probe in the cylinder wake from five surface sensors (Maulik et al. 2020, section 3.3.1).
defaults:
  - override /task: probe
  - override /model: paper_pnn
  - override /dataset: cylinder
calibrate: false
