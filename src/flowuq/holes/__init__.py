"""Fills the holes of a record from the record itself.

`stencils` cuts the field into tiles and picks the values in space and time that each is filled
from. `covariance` learns how those vary together, `conditioning` gives the Gaussian's mean and
variance in the holes, and `passes` repeats the two over the tiles. `likeness` gives a second
estimate from whole frames. `trials` hides known values to weigh the two and set the bands, and
`filling` puts it all in order.
"""
