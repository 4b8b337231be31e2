"""The processes that backends run in."""
