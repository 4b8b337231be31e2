"""Takes a call from arrays to a launch: it plans, compiles, caches and launches, and knows no op."""
