# Shallow water from more and more sensors (Maulik et al. 2020, figure 8).
overrides:
  - dataset=shallow_water
  - model=pnn,auto
  - sensors.count=10,20,30,35
  - seed=0,1,2
