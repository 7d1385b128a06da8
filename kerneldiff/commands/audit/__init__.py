"""`audit`: what upstream says of a release, held against what was measured."""
