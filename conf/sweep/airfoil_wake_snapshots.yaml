# The flapped airfoil's wake from more and more snapshots (Maulik et al. 2020, figure 14).
overrides:
  - dataset=airfoil_wake
  - dataset.snapshots=600
  - split.test=100
  - model=pnn,auto
  - split.train=100,250,500
  - seed=0,1,2
