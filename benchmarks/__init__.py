"""kerneldiff beside other ways to do the same work. See docs/performance.md."""
