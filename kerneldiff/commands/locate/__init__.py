"""`locate`: which release first shipped each hunk of a patch."""
