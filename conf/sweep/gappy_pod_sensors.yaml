# Gappy POD of shallow water from few sensors and from nearly all (Maulik et al. 2020, figure 9).
overrides:
  - dataset=shallow_water
  - task=coefficients
  - model=gappy_pod
  - model.rank=40
  - sensors.count=30,3800
  - seed=0,1,2
