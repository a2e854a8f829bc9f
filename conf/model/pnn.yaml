# A network that predicts a Gaussian.
_target_: flowuq.models.neural.network.Network
net:
  _target_: null          # an nn.Module of your own, in place of hidden and activation
hidden: [96, 96]
activation: silu          # relu or tanh
head: reduced             # POD coefficients; dense gives every point its own outputs
rank: 48                  # the most POD modes of the reduced head
components: 1             # Gaussians in the mixture
members: 1                # networks whose predictions are pooled
history: 11               # the most past readings it uses, within sensors.history
window_features: 64       # the window is reduced to this many inputs of the next layer
short_histories: 0.15     # the share of training windows cut short, as a series' first rows are
hold_out: refit           # see docs/configuration.md: refit, rotate, last or none
loss: weighted            # the likelihood, weighted by its own scale; or likelihood, or square
target_scaling: standard  # of each output; or unit_range, signed_range or none
epochs: 40
epoch_steps: 25           # null is one pass over the data
patience: 10              # epochs without a better held-out loss
batch_size: 128
learning_rate: 0.006
schedule: cosine          # or constant
warm_up: 0.05             # the share of the steps over which the cosine schedule first rises
weight_decay: 0.1
