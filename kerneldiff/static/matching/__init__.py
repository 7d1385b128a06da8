"""Which code of one release is which of the other."""
