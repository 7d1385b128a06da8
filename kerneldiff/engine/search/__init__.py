"""Varies a sample until the releases part."""
