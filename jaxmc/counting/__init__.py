"""Totals: exact where that is cheap, else by ladders with honest intervals."""
