"""Records the calls that a real model makes, for `audit` and `record`."""
