"""`blame`: `diff`, and the edits that experiments prove to cause each divergence."""
