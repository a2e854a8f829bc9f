"""Ridge, kernel and Kalman models of POD coefficients, and their blend."""
