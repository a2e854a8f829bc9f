# @package _global_
# The model behind `flowuq polar`. It has seen generated shapes only, and is small to be quick.
defaults:
  - override /dataset: airfoil_polars
dataset:
  generated: 8000
model:
  hidden: [56, 56, 56]
  members: 3
  epochs: 80
  epoch_steps: 250
  patience: 80
  batch_size: 512
  weight_decay: 0.03
split:
  test: 200
  blocks: 12
