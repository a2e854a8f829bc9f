# Kernel models and networks, with rank, history and weights chosen on held-out blocks.
defaults:
  - gp@kernel
  - ensemble@network
  - _self_
_target_: flowuq.models.auto.Auto
network:
  members: 5
