"""Sampling at the coordinates of a grid."""
