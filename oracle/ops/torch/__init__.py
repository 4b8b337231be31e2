"""Ops as the CPU kernels of PyTorch mean them."""
