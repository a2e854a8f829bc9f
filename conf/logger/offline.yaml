# A W&B run inside the run folder. Nothing leaves the machine until `wandb sync`.
_target_: flowuq.experiment.tracking.WeightsAndBiases
mode: offline
project: ${oc.env:WANDB_PROJECT,flowuq}
entity: null  # a W&B team; null is your default one
