"""Physics-guided networks (Pawar et al. 2021): a simplified theory joins a hidden layer."""
