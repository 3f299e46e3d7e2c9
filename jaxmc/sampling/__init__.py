"""Samples and marginals, each with what guarantees it."""
