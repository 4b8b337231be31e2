"""Constant, replication, reflection and circular pads."""
