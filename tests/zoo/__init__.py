"""Small models of real architectures, their exports, and ways to break those."""
