"""Proposes entry points and ways to call them, from source alone. Runs nothing."""
