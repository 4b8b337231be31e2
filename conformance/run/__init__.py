"""A run: batches of work, their counts, and the results."""
