"""Git repositories and folders."""
