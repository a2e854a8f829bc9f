"""The error process: what a predictor leaves unexplained, as a Gaussian process in space and time.

`model` defines it, `fitting` fits it to held-out errors, and `filtering` conditions it on
observations. docs/equations.md gives the equations.
"""
