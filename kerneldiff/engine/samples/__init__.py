"""Where valid calls come from."""
