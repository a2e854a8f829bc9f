"""Airfoil geometry and aerodynamics.

An outline is (points, 2) in Selig order: from the trailing edge over the upper surface to the
leading edge and back underneath, in chords. Angles are in degrees from the x axis.
"""
