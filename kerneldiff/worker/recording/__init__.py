"""Records the calls into a package. It also runs in a user's job, so it imports only itself."""
