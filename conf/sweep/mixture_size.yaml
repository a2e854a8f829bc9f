# Shallow water with more and more Gaussians in the mixture (Maulik et al. 2020, section 2).
overrides:
  - dataset=shallow_water
  - model=mdn
  - model.components=1,2,3,5
  - seed=0,1,2
