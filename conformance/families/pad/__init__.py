"""Pads."""
