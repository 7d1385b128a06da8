"""What differs, and how much it may matter."""
