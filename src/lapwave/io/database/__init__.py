"""Several tables as a `Dataset`: rows are nodes, and keys are edges."""
