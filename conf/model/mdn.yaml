# A network that predicts a mixture of Gaussians, with one weight for each whole field.
defaults:
  - pnn
  - _self_
components: 3
