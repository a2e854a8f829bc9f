# For data with declared symmetries: a few templates, moved to wherever the inputs put them.
defaults:
  - gp@shapes   # for task=trajectory: learns what the parameters do besides moving the pattern
  - _self_
_target_: flowuq.models.symmetry.model.Symmetric
templates: 64   # the most; their number and the history are chosen on held-out blocks
rank: 16        # modes of variation about each template
windows: [4, 8, 16, 32]  # readings in the windows that are tried, besides one
worthwhile: 0.95         # more templates or history must leave under this share of the CRPS
good_enough: 0.0005      # the CRPS, as a share of the fluctuation, at which the search stops
