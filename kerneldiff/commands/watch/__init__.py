"""`watch`: check upstream's new releases, as a CI job."""
