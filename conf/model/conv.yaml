# A recurrent convolutional network that takes observations anywhere on a grid (docs/conv.md).
_target_: flowuq.models.conv.model.Conv
architecture:
  _target_: flowuq.models.conv.network.Architecture
  width: 48            # features of each patch of cells
  coarse_width: 64     # and of each block of two patches a side
  coarse_blocks: 2
  generator_width: 32  # of the part that draws samples
  noise_width: 8       # random numbers for each patch
views: 4               # placings of the patches that a prediction averages
nugget: 0.05           # the noise that the linear estimate assumes, as a share of the variance
observations: 64       # a step, where neither fixed nor moving sensors say how many
most_observed: 2       # it learns to use up to this many times the usual number
own_share: 0.3         # of the episodes are read by your fixed sensors, and the rest at fresh places
odd_share: 0.15        # have any number of observations, dead sensors, pauses or more noise
episode: 48            # the most steps in an episode
unroll: 3              # the steps that a gradient goes back through
held_share: 0.1        # of the rows are held out, and at least 100 where the last block has them
seconds: 720           # the time budget, which the schedule shrinks to fit
epochs: 50
epoch_steps: 100
patience: 16           # epochs without a better held-out loss, before it winds down
batch_size: 8          # episodes, on each device
learning_rate: 0.004
weight_decay: 0.05
arithmetic: auto       # float32 or bfloat16; auto takes bfloat16 where the hardware has it
