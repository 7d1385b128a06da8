"""Code as the terms that rules see."""
