_target_: flowuq.trainer.Trainer
accelerator: auto   # cpu or gpu; auto takes CUDA when it is there
devices: 1          # more than one trains networks with DDP
precision: 32-true  # bf16-mixed or 16-mixed; likelihoods stay in float32
max_epochs: null    # in place of the model's own epochs
