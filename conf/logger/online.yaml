# Upload each run as it finishes. Needs `wandb login`.
defaults:
  - offline
  - _self_
mode: online
