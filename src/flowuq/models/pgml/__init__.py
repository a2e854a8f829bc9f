"""Physics-guided networks (Pawar et al. 2021): a simplified theory's results join a hidden layer."""
