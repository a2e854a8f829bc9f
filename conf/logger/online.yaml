# Upload each run while it trains. Needs `wandb login`.
defaults:
  - offline
  - _self_
mode: online
