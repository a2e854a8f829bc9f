# How the error bars are fitted to the errors on held-out blocks, when calibrate is true.
_target_: flowuq.uncertainty.settings.CalibrationSettings
variance_floor: 0.001   # no point's variance is below this share of the average
state_patterns: 6       # leading patterns of the predicted field that the width may follow
state_strengths: [0, 0.4, 0.7, 1]  # how strongly; held-out blocks choose one
distance_share: 0.8     # the most of the variance that follows the distance from training readings
drift_horizon: 0.25     # for readings without times: how long after the record, in its lengths
drift_evidence: 2       # bands widen with time if the slowest errors have this times the next's power
drift_growth: 0.75      # the share of the allowance for drift that then starts at zero and grows
longest_horizon: 1.0    # bands stop widening this long after it
start_up: 0.1           # this share of the record is left out if it errs more than any later part
resting_share: 0.005    # a field rests on its least or greatest value if this share has it
near_zero: 0.2          # a positive field that comes this many stds from zero has its floor there
bound_smoothing: 0.5    # a penalty on sharp changes in how bands bend near a bound
