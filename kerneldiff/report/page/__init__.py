"""What the HTML page has beyond the other formats: plots, diffs, and its template."""
