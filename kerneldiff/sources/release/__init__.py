"""A release: its files by content, and what it declares."""
