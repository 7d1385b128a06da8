"""What can say which result is right."""
