"""The pipeline: binds entry points, stresses them in each release, and judges them."""
