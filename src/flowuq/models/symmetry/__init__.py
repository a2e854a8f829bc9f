"""`model=symmetric`: learns a flow once, and reuses it wherever its symmetries can move it."""
