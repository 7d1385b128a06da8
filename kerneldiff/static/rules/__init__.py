"""Rule files, and where their patterns match."""
