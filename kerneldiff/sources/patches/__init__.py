"""Patches, read and applied."""
