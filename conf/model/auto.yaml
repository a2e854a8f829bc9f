# Kernel models and networks, with rank, history and weights chosen on held-out blocks.
defaults:
  - gp@kernel
  - ensemble@network
  - symmetric@symmetric   # takes over where the data declares symmetries and it does better
  - _self_
_target_: flowuq.models.auto.Auto
network_floor: 0.005  # no networks train where the kernel models' held-out error is under this
network_reach: 0.4    # nor where the symmetric model's CRPS is under this share of theirs
network:
  members: 5          # at least one for each block. Their rank is kernel.rank
