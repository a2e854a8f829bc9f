# No W&B run. The report is still written.
defaults:
  - offline
  - _self_
mode: none
