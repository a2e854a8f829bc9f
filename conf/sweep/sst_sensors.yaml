# Sea-surface temperature from more and more sensors. The first ten are those of Maulik et al. 2020.
overrides:
  - dataset=sst
  - model=pnn,auto
  - sensors.count=3,5,10,20
  - seed=0,1,2
