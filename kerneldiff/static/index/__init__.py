"""One release's names, definitions and call graph."""
