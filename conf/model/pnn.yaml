# A network that predicts a Gaussian.
_target_: flowuq.models.neural.network.Network
hidden: [96, 96]
activation: silu          # relu or tanh
head: reduced             # POD coefficients; dense gives every point its own outputs
rank: 48                  # the most POD modes of the reduced head
components: 1             # Gaussians in the mixture
members: 1                # networks whose predictions are pooled
history: 11               # the most past readings it uses, within sensors.history
hold_out: refit           # see docs/configuration.md: refit, rotate, last or none
loss: weighted            # the likelihood, weighted by its own scale; or likelihood, or square
target_scaling: standard  # of each output; or unit_range, signed_range or none
epochs: 40
epoch_steps: 25           # null is one pass over the data
patience: 10              # epochs without a better held-out loss
batch_size: 128
learning_rate: 0.006
schedule: cosine          # or constant
weight_decay: 0.1
