# A W&B Sweep whose agents run train.py. From the repository's root:
#
#   wandb sweep --project flowuq examples/wandb_sweep.yaml
#   wandb agent ENTITY/flowuq/SWEEP_ID
#
# Start an agent on each machine or GPU. Each trial leaves a run folder under runs/.
program: train.py
method: bayes
metric:
  name: val_crps  # from held-out blocks of the training data, so the test data stays unseen
  goal: minimize
run_cap: 30
parameters:
  model.learning_rate:
    distribution: log_uniform_values
    min: 0.0001
    max: 0.03
  model.hidden:
    values: [[64, 64], [128, 128]]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - dataset=cylinder
  - model=pnn
  - logger=online
  - ${args_no_hyphens}  # key=value, as Hydra takes them
