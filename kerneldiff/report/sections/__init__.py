"""The parts of a report, each a function of the model and the same in every format."""
