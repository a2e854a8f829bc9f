calibrate: false
seed: 0
out: runs/paper_pgml_polar
overwrite: false
task:
  _target_: flowuq.polars.task.Polar
  modes: null
  coefficients:
  - cl
  theory: flowuq.polars.theories.PanelAndBoundaryLayer
model:
  _target_: flowuq.models.pgml.model.PGML
  hidden:
  - 4
  - 4
  - 4
  activation: relu
  head: reduced
  rank: 48
  components: 1
  members: 2
  history: 11
  hold_out: none
  loss: square
  target_scaling: signed_range
  epochs: 3
  epoch_steps: null
  patience: 10
  batch_size: 16
  learning_rate: 0.01
  schedule: constant
  weight_decay: 0
  theory: flowuq.polars.theories.HessSmith
  inject_at: 2
  optimizer: adam
  caution: 0
sensors:
  _target_: flowuq.placement.plan.SensorPlan
  count: 10
  placement: greedy
  file: null
  points: []
  add: 0
  add_by: greedy
  allowed: null
  min_distance: 0
  history: 0
  time_stamp: false
  probe: null
noise:
  _target_: flowuq.datamodules.noise.Noise
  level: 0.0
  test_level: null
  target_level: 0.0
  kind: gaussian
  scale: rms
split:
  _target_: flowuq.datamodules.split.Split
  test: 2
  train: null
  blocks: 5
trainer:
  _target_: flowuq.trainer.Trainer
  accelerator: auto
  devices: 1
  precision: 32-true
  max_epochs: null
  checkpoint_seconds: 30
  strategy: null
  min_epochs: null
  max_steps: null
  max_time: null
  accumulate_grad_batches: null
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  detect_anomaly: null
logger:
  _target_: flowuq.tracking.Logger
  mode: none
  project: flowuq
  entity: null
dataset:
  _target_: flowuq.datamodules.sources.airfoil_polars.AirfoilPolars
  path: data/polars.csv
  coordinates: null
  generated: null
