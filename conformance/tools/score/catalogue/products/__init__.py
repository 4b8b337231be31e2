"""Convolutions and matrix products. The name of each entry begins with `product.`."""

from . import conv_faults, integer_faults, legal, matmul_faults, precision_faults  # noqa: F401 - each adds entries
from .kernels import run_product
from .steps import ProductSteps

__all__ = ["ProductSteps", "run_product"]
