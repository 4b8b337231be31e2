"""Kernels for own_formula.py, in NumPy. The forward is right. The backward's gradient of the input lacks a term."""

import numpy as np

ARRAYS = "numpy"
DTYPES = ["float32"]
DOMAIN = {"invalid": False}


def add_rms_norm(input, residual, weight, *, eps):
    h = input + residual
    return h * weight / np.sqrt(np.mean(h * h, -1, keepdims=True) + eps)


def add_rms_norm_backward(grad_output, input, residual, weight, *, eps):
    h = input + residual
    rstd = 1 / np.sqrt(np.mean(h * h, -1, keepdims=True) + eps)
    grad_input = grad_output * weight * rstd
    return grad_input, grad_input.copy(), (grad_output * h * rstd).sum((0, 1))
