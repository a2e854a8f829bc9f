# A run's parameters to its whole evolution.
_target_: flowuq.datamodules.tasks.Trajectory
modes: null  # fix the POD rank, and report the coefficients too
