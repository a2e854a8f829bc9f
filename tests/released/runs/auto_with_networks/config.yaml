calibrate: true
seed: 0
out: runs/auto_with_networks
overwrite: false
task:
  _target_: flowuq.datamodules.tasks.Field
  modes: null
  time_stamp: false
model:
  kernel:
    _target_: flowuq.models.gp.GaussianProcess
    rank: 160
    widths:
    - 0.5
    - 4.0
    centres: 768
    recency: 1.0
  network:
    _target_: flowuq.models.network.Network
    hidden:
    - 16
    - 16
    activation: silu
    head: reduced
    rank: 48
    components: 1
    members: 5
    history: 11
    hold_out: rotate
    loss: weighted
    target_scaling: standard
    epochs: 20
    epoch_steps: 25
    patience: 10
    batch_size: 128
    learning_rate: 0.006
    schedule: cosine
    weight_decay: 0.1
  symmetric:
    shapes:
      _target_: flowuq.models.gp.GaussianProcess
      rank: 160
      widths:
      - 0.5
      - 4.0
      centres: 768
      recency: 1.0
    _target_: flowuq.models.symmetry.model.Symmetric
    templates: 64
    rank: 16
  _target_: flowuq.models.auto.Auto
sensors:
  _target_: flowuq.placement.plan.SensorPlan
  count: 3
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
  _target_: flowuq.datamodules.sources.file.File
  path: data/bumps.nc
  variable: null
  time_dim: null
  coords: null
  mask: null
  sensor_variable: null
  readings: null
  trajectories: run
  parameters: data/parameters.csv
  symmetries:
    shifts: []
    reflections: []
    rotations: []
