"""The files that users bring and keep, and their limits."""
