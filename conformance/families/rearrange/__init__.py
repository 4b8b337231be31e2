"""Ops that only rearrange: shuffles, rolls, columns and blocks."""
