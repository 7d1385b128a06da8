"""What changed, and which entry points can run it."""
