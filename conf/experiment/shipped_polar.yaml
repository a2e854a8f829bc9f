# @package _global_
# The model behind `flowuq polar`. It has seen generated shapes only.
defaults:
  - override /dataset: airfoil_polars
dataset:
  generated: 10000
model:
  hidden: [80, 80, 80, 80]
  members: 8
  epochs: 60
  epoch_steps: 200
  patience: 60
  batch_size: 512
split:
  test: 400
  blocks: 4
