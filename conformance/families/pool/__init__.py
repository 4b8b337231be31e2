"""Pools and unpools."""
