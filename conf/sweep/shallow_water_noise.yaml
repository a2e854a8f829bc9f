# Shallow water from 35 sensors with uniform noise (Maulik et al. 2020, figure 10).
overrides:
  - dataset=shallow_water
  - model=pnn,auto
  - sensors.count=35
  - noise.kind=uniform
  - noise.scale=max
  - noise.level=0,0.01,0.02,0.04
  - seed=0,1,2
