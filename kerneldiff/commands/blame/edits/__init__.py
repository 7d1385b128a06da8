"""The difference between two releases, as edits that can be made to either one in any subset."""
