# A dataset comes after the groups that it adjusts, and an experiment after everything.
defaults:
  - _self_
  - task: field
  - model: auto
  - sensors: default
  - noise: default
  - split: default
  - calibration: default
  - trainer: default
  - callbacks: none
  - logger: offline
  - dataset: cylinder
  - experiment: null

dataset:          # for every dataset, beside its own keys
  bounds: null    # [floor, ceiling], such as [0,null]; null finds them from the training values
  weights: area   # what a point counts for in POD, placement and model choice: area or points

# The error process, which lets a model use observations anywhere (docs/observations.md). With no
# fixed sensors it does all the work, and so is larger. process=null leaves it out.
process:
  with_sensors:
    rank: 48            # patterns
    earlier: 1.5        # past steps kept in their state; a fraction keeps the leading patterns
    regions: [1, 12]    # correlations fade beyond one of this many regions; a trial picks the number
    drift: 0.2          # if the field has a trend: a lasting regional bias, in error variances
    trial_blocks: 1     # the held-out blocks that it is calibrated on
    trial_steps: 16     # and the length of each trial
  without_sensors:
    {rank: 160, earlier: 0.3, regions: [1, 4, 12, 32], drift: 0.2, trial_blocks: 2, trial_steps: 64}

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
