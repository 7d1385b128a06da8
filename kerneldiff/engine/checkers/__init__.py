"""Processes that draw inputs, evaluate definitions and judge, so that no one lock holds them up."""
