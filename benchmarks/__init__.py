"""Measurements of speed and of accuracy. Targets are ratios from one run."""
