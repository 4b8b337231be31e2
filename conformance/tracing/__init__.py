"""Reads a PyTorch function as a formula of the oracle's primitives."""
