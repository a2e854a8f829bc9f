# The network and training of Maulik et al. (2020): present readings in, every point out.
defaults:
  - pnn
  - _self_
hidden: [64, 128, 256, 512, 1024, 2048]
activation: relu
head: dense
history: 0
hold_out: last
loss: likelihood
target_scaling: none
epochs: 1000
epoch_steps: null
patience: 100
batch_size: 64
learning_rate: 0.001
schedule: constant
weight_decay: 0
