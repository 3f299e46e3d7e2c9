"""How far a reference chain is from its stationary law, at any size."""
