"""Faults of resizes."""

from opconform.conformance.families.resize.faults import interpolation, nearest, onnx_and_tf

FAULT_MODELS = [*nearest.FAULT_MODELS, *onnx_and_tf.FAULT_MODELS, *interpolation.FAULT_MODELS]
