"""What can be said of a failure without a backend: fault models, causes, regions and known divergences."""
