# @package _global_
# Your own snapshots. Besides the path, a key is needed only where the data leaves it open.
dataset:
  _target_: flowuq.datamodules.sources.file.File
  path: null             # a file, a folder or a glob
  variable: null         # a name or a list of names
  time_dim: null         # the dimension that is time, by name or by axis number
  time_step: null        # for snapshots that are only numbered: the time from one number to the next
  time_start: null       # and the time of the first, as a number or a date
  coords: null           # the variables, columns or .npy files that locate the points
  mask: null             # a file that is non-zero at the points to use
  missing: null          # the codes for missing values, or `none`; null finds them
  sensor_variable: null  # what the sensors read, if it is not the field itself
  readings: null         # a table of measured readings to train on, a column for each sensor
  between_snapshots: true  # if they are faster than the snapshots, work at their rate
  trajectories: null     # `files` if each file is a run, or the dimension that counts runs
  parameters: null       # a table with a row for each run, or for each steady snapshot
  symmetries:            # grid dimensions along which one solution gives another
    shifts: []
    reflections: []
    rotations: []
    moves: []            # any other, such as {reflect: {y: 0}, negate: [v]} or {shift: {x: 1.5}}
sensors:
  count: 10
  placement: greedy
