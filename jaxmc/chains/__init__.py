"""The Markov chains, as pure step functions over lanes."""
