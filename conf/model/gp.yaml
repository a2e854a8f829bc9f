# Linear, Gaussian-kernel and Kalman-filter models of the POD coefficients, blended.
_target_: flowuq.models.linear.gp.GaussianProcess
rank: 160           # the most POD modes
widths: [0.5, 4.0]  # of the kernels exp(-d²/width), where inputs have unit total variance
centres: 768        # the most training rows that a kernel is expanded about
recency: 1.0        # the oldest row of a record counts exp(-recency) times the newest
