"""Formulas: short programs of primitives, which state softmax, the norms, attention and users' own fused ops."""
