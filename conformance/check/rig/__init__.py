"""Holds both models and their tensors. It makes each trial's values, and hands out the pieces that are judged."""
