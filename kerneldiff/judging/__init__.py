"""Errors, allowances and verdicts, as pure functions."""
