# Linear, Gaussian-kernel and Kalman-filter models of the POD coefficients, blended.
_target_: flowuq.models.linear.gp.GaussianProcess
rank: 160           # the most POD modes
widths: [0.5, 4.0]  # of the kernels exp(-d²/width), where inputs have unit total variance
centres: 768        # the most training rows that a kernel is expanded about
recency: 1.0        # the oldest row of a record counts exp(-recency) times the newest
windows: [2, 4, 12, 32]      # readings in the windows that are tried, besides one and the most
history_gain: 0.9            # a longer window pays if it leaves under this share of the error
kalman_modes: 128            # the most POD modes in a Kalman filter's state
kalman_ridges: [1e-4, 1e-3]  # one filter for each, as shares of the variance; [] for none
regions: 48                  # with fast probes, this many each weight the sensors for themselves
blending:
  evenness: 0.01         # this share of a model's error counts as its own, so near-ties share weight
  least_weight: 0.03     # lighter models are dropped
  rank_tolerance: 0.001  # modes are dropped while that adds under this share to the square error
  drift: 0.25            # a clear trend in the errors is followed this far, in record lengths
