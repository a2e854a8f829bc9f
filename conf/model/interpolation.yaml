# For task=trajectory: interpolates between the runs, after aligning the fronts that move.
_target_: flowuq.models.study.model.Interpolation
kernels: [thin_plate, linear, cubic, gaussian]  # tried, each with a scale for every parameter
evidence: 1.5         # a further choice must lower the log leave-one-out error by this / runs
align: true           # align the runs too, and keep as much of that as lowers the error
window: 3.0           # in cells: motion is found as the same within about this distance
most_pixels: 4194304  # over all pairs of runs and their steps; more are coarsened to find motion
