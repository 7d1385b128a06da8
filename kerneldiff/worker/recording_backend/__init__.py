"""Records calls in the sandbox: a workload's, a package's tests', or those beneath one call."""
