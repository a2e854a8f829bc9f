# How a sweep runs. What each of its jobs trains comes from config.yaml.
defaults:
  - _self_
  - sweep: null
  - override hydra/launcher: joblib
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

sweep:
  overrides: []        # a named sweep's settings, as on the command line
  jobs_per_gpu: 1      # local jobs that share one GPU
  trials: null         # search with this many trials, in place of trying every combination
  objective: val_crps  # what a search lowers; or val_rmse, val_rel_l2_fluct, val_nll
  prune: true          # end the trials whose networks fall behind the others

job: null  # the launcher's word to a worker: which job to run

hydra:
  job:
    name: flowuq
  output_subdir: null
  sweep:
    subdir: .
