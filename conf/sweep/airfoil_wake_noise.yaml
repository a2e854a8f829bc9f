# The flapped airfoil's wake from sensors with Gaussian noise (Maulik et al. 2020, figure 15).
overrides:
  - dataset=airfoil_wake
  - dataset.snapshots=600
  - split.test=100
  - model=pnn,auto
  - split.train=250,500
  - noise.scale=max
  - noise.level=0.1,0.3,0.5
  - seed=0,1,2
