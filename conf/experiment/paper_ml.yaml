# @package _global_
# The plain network of Pawar et al. (2021): the guided one without the panel method.
defaults:
  - paper_pgml
  - _self_
model:
  theory: flowuq.polars.theories.AirfoilTheory
