"""The rearranging ops as an exporter translates them for ONNX Runtime."""

from typing import Any

import numpy as np

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnxruntime import run_batched
from opconform.conformance.core.arrays import Array


def pixel_shuffle(input: Array, upscale_factor: int) -> Any:
    return run_batched("DepthToSpace", input, 2, blocksize=upscale_factor, mode="CRD")


def col2im(input: Array, output_size: Ints, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Any:
    window = {"dilations": dilation, "pads": padding * 2, "strides": stride}
    return run_batched("Col2Im", input, 1, np.array(output_size), np.array(kernel_size), **window)
