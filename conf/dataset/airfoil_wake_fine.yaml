# @package _global_
# The flapped airfoil with every cell of the wake as fine as the paper's 352 x 240 snapshots.
defaults:
  - airfoil_wake
  - _self_
dataset:
  resolution: 192
