"""The command line: argument parsing, and the standard streams."""
