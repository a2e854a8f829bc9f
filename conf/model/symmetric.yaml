# For data with declared symmetries: a few templates, moved to wherever the inputs put them.
defaults:
  - gp@shapes   # for task=trajectory: learns what the parameters do besides moving the pattern
  - _self_
_target_: flowuq.models.symmetry.model.Symmetric
templates: 64   # the most; their number and the history are chosen on held-out blocks
rank: 16        # modes of variation about each template
