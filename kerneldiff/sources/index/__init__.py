"""Package indexes and find-links."""
