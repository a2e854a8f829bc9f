"""`model=conv`: a recurrent convolutional network that filters observations on a grid."""
