# @package _global_
# A probe behind the flapped airfoil (Maulik et al. 2020, section 3.3.2).
defaults:
  - override /task: probe
  - override /model: paper_pnn
  - override /dataset: airfoil_wake
calibrate: false
