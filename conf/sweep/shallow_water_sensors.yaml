# Shallow water from 10 to 35 sensors (Maulik et al. 2020, section 3.2).
overrides:
  - dataset=shallow_water
  - model=pnn,auto
  - sensors.count=10,15,20,25,30,35
  - seed=0,1,2
