"""Many runs from one command: every combination of some settings, or a search among them."""
