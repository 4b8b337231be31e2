"""Test vectors, the score and the benchmark."""
