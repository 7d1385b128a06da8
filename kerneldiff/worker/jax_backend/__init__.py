"""Runs JAX and Pallas code."""
