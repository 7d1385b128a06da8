"""Tar and zip archives."""
