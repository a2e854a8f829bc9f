"""Configs, runs, their folders, tracking and sweeps: the only code that sees Hydra."""
