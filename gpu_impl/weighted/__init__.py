"""Weighted sums along separate axes, which serve average pools, interpolations and their backwards."""
