"""Ops as TensorFlow means them."""
