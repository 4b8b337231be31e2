"""Sampling at a grid of coordinates."""
