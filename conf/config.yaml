# A dataset comes after the groups that it adjusts, and an experiment after everything.
defaults:
  - _self_
  - task: field
  - model: auto
  - sensors: default
  - noise: default
  - split: default
  - trainer: default
  - logger: offline
  - dataset: cylinder
  - experiment: null

calibrate: true   # fit the error bars to the errors on held-out blocks
seed: 0
out: null         # the run folder; null makes a new one under runs/
overwrite: false  # replace the run that is in `out`
