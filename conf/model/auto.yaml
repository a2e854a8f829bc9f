# Kernel models and networks, with rank, history and weights chosen on held-out blocks.
defaults:
  - gp@kernel
  - ensemble@network
  - symmetric@symmetric   # takes over where the data declares symmetries and it does better
  - _self_
_target_: flowuq.models.auto.Auto
network:
  members: 5
