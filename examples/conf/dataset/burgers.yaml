_target_: burgers.Burgers
viscosity: 0.05
