# An airfoil's shape, angle and Reynolds number to its loads.
_target_: flowuq.polars.task.Polar
modes: null
coefficients: [cl, cd, cm]  # those to learn, where the data has them
theory: flowuq.polars.theories.PanelAndBoundaryLayer  # what guides model=pgml by default
