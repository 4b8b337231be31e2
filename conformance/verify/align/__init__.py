"""Pairs an export's values with the source's."""
