"""What config files and saved models may build."""
