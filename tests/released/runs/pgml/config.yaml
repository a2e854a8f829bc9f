calibrate: true
seed: 0
out: runs/pgml
overwrite: false
task:
  _target_: flowuq.datamodules.tasks.Field
  modes: null
  time_stamp: false
model:
  _target_: flowuq.models.pgml.model.PGML
  hidden:
  - 8
  - 8
  activation: silu
  head: reduced
  rank: 48
  components: 1
  members: 2
  history: 11
  hold_out: rotate
  loss: weighted
  target_scaling: standard
  epochs: 4
  epoch_steps: 10
  patience: 10
  batch_size: 256
  learning_rate: 0.005
  schedule: cosine
  weight_decay: 0.01
  theory: flowuq.models.pgml.gappy.GappyEstimate
  inject_at: 0
  optimizer: muon
  caution: 0.25
sensors:
  _target_: flowuq.placement.plan.SensorPlan
  count: 10
  placement: greedy
  file: data/sensors.csv
  points: []
  add: 0
  add_by: greedy
  allowed: null
  min_distance: 0
  history: 3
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
  test: 12
  train: null
  blocks: 2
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
  _target_: flowuq.datamodules.sources.file.File
  path: data/flow.nc
  variable: null
  time_dim: null
  coords: null
  mask: null
  sensor_variable: null
  readings: null
  trajectories: null
  parameters: null
  symmetries:
    shifts: []
    reflections: []
    rotations: []
