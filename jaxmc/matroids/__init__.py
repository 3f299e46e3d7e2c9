"""Matroids on the host: labels, rank, constructions, and the way to each one's kernel."""
