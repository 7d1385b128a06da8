"""Code that uses no framework."""
