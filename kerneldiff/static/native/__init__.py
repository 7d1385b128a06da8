"""CUDA, HIP and C++: read into the same terms as Python, for the same rules."""
