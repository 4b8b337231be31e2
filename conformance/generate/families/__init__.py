"""One generator per oracle file, under the same name."""
