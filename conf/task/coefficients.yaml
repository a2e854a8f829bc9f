# Sensors to POD coefficients, and through them to the field.
defaults:
  - field
  - _self_
modes: 40
