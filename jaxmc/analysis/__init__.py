"""Small chains, exactly: every state listed, and no simulation."""
