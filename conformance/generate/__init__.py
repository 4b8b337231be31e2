"""Cases as pure functions of a seed, an op and an index."""
