"""Index, archive, git, folder or patch, to a release."""
