"""Fluid-flow surrogates with error bars that hold."""
