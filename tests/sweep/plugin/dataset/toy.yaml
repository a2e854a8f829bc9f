# @package _global_
dataset:
  _target_: toy_source.Toy
  act: behave
  diary: null
  reports: false
sensors:
  count: 4
  placement: random
  history: 2
