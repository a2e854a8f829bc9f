# An ensemble guided by a simplified theory: the task's own, or else gappy POD.
defaults:
  - ensemble
  - _self_
_target_: flowuq.models.pgml.model.PGML
theory: ${oc.select:task.theory,flowuq.models.pgml.gappy.GappyEstimate}
inject_at: 0     # the theory's features join after this many hidden layers
optimizer: muon  # or adam
muon_factor: 4   # Muon's learning rate, as a multiple of Adam's
caution: 0.25    # how fast the bands widen as features leave their training range
hidden: [64, 64, 64]
epochs: 40
epoch_steps: 50
batch_size: 256
learning_rate: 0.005
weight_decay: 0.01
