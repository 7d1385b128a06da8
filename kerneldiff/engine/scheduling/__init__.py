"""Which entry point is checked next, and how closely."""
