# A least-squares fit of POD modes to the present readings.
_target_: flowuq.models.linear.gappy_pod.GappyPOD
rank: null  # null takes the rank with the least error on held-out blocks, up to model.max_rank
max_rank: 64
