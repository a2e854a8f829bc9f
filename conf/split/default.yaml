_target_: flowuq.datamodules.split.Split
test: 0.2    # a count or a fraction, from the end: of time, or of whole trajectories
train: null  # how many of those just before the test data to train on; null is all
blocks: 5    # contiguous blocks of the training data, each held out in turn
