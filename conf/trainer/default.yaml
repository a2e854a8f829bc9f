_target_: flowuq.trainer.Trainer
accelerator: auto        # cpu or gpu; auto takes CUDA when it is there
devices: 1               # more than one trains networks with DDP
precision: 32-true       # bf16-mixed or 16-mixed; likelihoods stay in float32
max_epochs: null         # in place of the model's own epochs
checkpoint_seconds: 30   # the least time between checkpoints; null saves none

# Lightning's settings of the same names. null leaves one as Lightning has it.
strategy: null           # ddp, even on one device
min_epochs: null
max_steps: null
max_time: null           # DD:HH:MM:SS
accumulate_grad_batches: null
gradient_clip_val: null
gradient_clip_algorithm: null
deterministic: null
detect_anomaly: null
