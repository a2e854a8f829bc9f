# A dataset comes after the groups that it adjusts, and an experiment after everything.
defaults:
  - _self_
  - task: field
  - model: auto
  - sensors: default
  - noise: default
  - split: default
  - trainer: default
  - callbacks: none
  - logger: offline
  - dataset: cylinder
  - experiment: null

dataset:          # for every dataset, beside its own keys
  bounds: null    # [floor, ceiling], such as [0,null]; null finds them from the training values
  weights: area   # what a point counts for in POD, placement and model choice: area or points
calibrate: true   # fit the error bars to the errors on held-out blocks
seed: 0
out: null         # the run folder; null takes hydra.run.dir
overwrite: false  # replace the run that is in `out`

hydra:
  run:
    dir: runs/${now:%Y%m%d-%H%M%S}-${hydra:runtime.choices.dataset}-${hydra:runtime.choices.model}-${now:%f}
  sweep:
    dir: ""                   # "" is a folder under sweeps/, named after the command
    subdir: ${hydra.job.id}   # such as model-pnn_seed-0
  output_subdir: null
  job:
    chdir: false
