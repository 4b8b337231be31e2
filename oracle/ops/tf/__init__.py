"""Ops as TensorFlow means them. On `int8`, `uint8` and `int16`, the `tf_` ops are LiteRT's reference kernels."""
