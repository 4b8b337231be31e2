"""The faults of convolutions and of matrix products."""

from opconform.conformance.families.product.faults import (
    arithmetic,
    bias,
    blocks,
    engines,
    indices,
    quantization,
    saturation,
)

_MODULES = bias, indices, blocks, quantization, saturation, engines, arithmetic
FAULT_MODELS = [model for module in _MODULES for model in module.FAULT_MODELS]
