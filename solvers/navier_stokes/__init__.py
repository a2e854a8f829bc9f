"""Two-dimensional incompressible flow past an immersed body.

Lengths are in units of the body's diameter or chord, and the stream has speed 1 along x.
"""

VERSION = 1
"""Part of every cache key. Raise it with any change that moves a result."""
