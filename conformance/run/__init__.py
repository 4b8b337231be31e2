"""A run: units of work, their tallies, and the results."""
