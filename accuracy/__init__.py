"""The scorecard: how often kerneldiff is right about code that it was not built against."""
