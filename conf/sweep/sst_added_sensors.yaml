# Five more sea sensors: at random, where the doubt is greatest, or greedily (Maulik et al. 2020, figure 19).
overrides:
  - dataset=sst
  - model=pnn,auto
  - sensors.add=5
  - sensors.add_by=random,uncertainty,greedy
  - seed=0,1,2
