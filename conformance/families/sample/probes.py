"""A sample that shows whether a backend reflects or rounds first."""

import numpy as np

from opconform.conformance.core.interop import case_of
from opconform.conformance.investigate.probes import Probe, Question
from opconform.oracle import BUILT_IN_OPS


def probes() -> list[Probe]:
    tensors = [np.array([[[[0, 1, 2, 3]]]], "f"), np.array([[[[1.5, 0]]]], "f")]
    tie = case_of(BUILT_IN_OPS["onnx_grid_sample"], tensors, {"mode": "nearest", "padding_mode": "reflection"})
    return [
        Question("ONNX GridSample: nearest, a reflected tie", [tie], {"2": "reflected first", "3": "rounded first"})
    ]
