"""Softmax, reductions, norms, activations and attention."""
