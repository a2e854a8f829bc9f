# Kernel models and networks, with rank, history and weights chosen on held-out blocks.
defaults:
  - gp@kernel
  - ensemble@network
  - symmetric@symmetric   # takes over where the data declares symmetries and it does better
  - interpolation@interpolation   # for task=trajectory
  - conv@conv   # takes over where its trial wins
  - _self_
_target_: flowuq.models.auto.Auto
network_floor: 0.005  # no networks train where the kernel models' held-out error is under this
network_reach: 0.4    # nor where the symmetric model's CRPS is under this share of theirs
many_runs: 100        # with fewer, they are not tried against the interpolation between runs
alignment_reach: 0.05 # runs are not aligned if symmetries leave under this share of the CRPS
trial:                # of conv, against the held-out error of the above; null leaves it out
  _target_: flowuq.models.conv.trial.Trial
  fewest_rows: 300
  fewest_points: 32
  floor: 0.05         # there is none where that error is under this
  linear_reach: 1.5   # or where conv's linear start errs more than this many times as much
  rounds:             # each must end under `reach` times that error
    - {steps: 50, learning_rate: 0.01, reach: 1.05}
    - {steps: 400, learning_rate: 0.006, reach: 0.9}
network:
  members: 5          # at least one for each block. Their rank is kernel.rank
