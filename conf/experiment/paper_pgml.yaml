# @package _global_
# The physics-guided network of Pawar et al. (2021). The report draws their Figure 3.
defaults:
  - override /dataset: airfoil_polars
task:
  coefficients: [cl]
model:
  theory: flowuq.polars.theories.HessSmith
  hidden: [20, 20, 20, 20]
  inject_at: 2
  activation: relu
  members: 30
  hold_out: none
  loss: square
  target_scaling: signed_range
  optimizer: adam
  learning_rate: 0.01
  schedule: constant
  weight_decay: 0
  batch_size: 16
  epochs: 30  # the paper has 800
  epoch_steps: null
  caution: 0
calibrate: false  # the bands are the members' spread alone
