"""Probes of code that uses no framework."""
