_target_: flowuq.trainer.Trainer
accelerator: auto        # cpu or gpu; auto takes CUDA when it is there
devices: 1               # on each node; more than one trains networks with DDP
precision: 32-true       # or bf16-mixed, 16-mixed, …; likelihoods stay in float32
max_epochs: null         # in place of the model's own epochs
checkpoint_seconds: 30   # the least time between checkpoints; null saves none

# Lightning's arguments, where null leaves the default. Add any other as +trainer.NAME=VALUE.
strategy: null
num_nodes: null
callbacks: null
min_epochs: null
max_steps: null
max_time: null           # DD:HH:MM:SS
accumulate_grad_batches: null
gradient_clip_val: null
gradient_clip_algorithm: null
deterministic: null
detect_anomaly: null
fast_dev_run: null
profiler: null
