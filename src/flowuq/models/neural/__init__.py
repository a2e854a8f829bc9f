"""Networks that predict a distribution, and their training with Lightning."""
