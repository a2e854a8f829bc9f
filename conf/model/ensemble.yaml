# Networks trained as one batch. Their spread is the epistemic part of the error bars.
defaults:
  - pnn
  - _self_
members: 10
hold_out: rotate
