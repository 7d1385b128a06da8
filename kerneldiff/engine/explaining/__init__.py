"""From a witness to its cause."""
