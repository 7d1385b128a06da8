"""Small edits to kernels: where they can go, and what they are."""
