"""Shuffles, roll, space-to-batch, im2col and col2im."""
