_target_: flowuq.datamodules.noise.Noise
level: 0.0         # the standard deviation of sensor noise, as a multiple of `scale`; or {name: level}
test_level: null   # the level in testing, which the model is told; null is the same
target_level: 0.0  # noise on the training targets
kind: gaussian     # or uniform
scale: rms         # the training field's rms fluctuation, its max magnitude, or absolute
