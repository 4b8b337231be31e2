"""The narrowest arithmetic of a model, and the error that its outputs may have for it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Graph, Step

# The manual says how these were chosen. Anything of 8 bits or fewer counts as int8.
BUDGETS = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 8e-2, "int8": 0.15}

_QUANTIZED = re.compile(r"quantiz|^QLinear|^QGemm|^QAttention|Integer|NBits|Bnb4", re.IGNORECASE)


class Arithmetic(NamedTuple):
    precision: str  # a key of BUDGETS
    calibrated: bool  # Some ranges of its activations were fixed beforehand.


def arithmetic_of(export: Export, source: Graph) -> Arithmetic:
    """Returns the narrowest of both models, since a narrow source has rounding errors of its own."""
    graph = export.graph
    steps = graph.steps_for(graph.outputs)
    used = {name for step in steps for name in (*step.inputs, *step.outputs)}
    dtypes = export.narrow_types(steps)
    dtypes |= {source.values[name].dtype.name for name in source.activations if name in source.values} & BUDGETS.keys()
    # LiteRT states every tensor's dtype, and has a DEQUANTIZE for weights in float16 too.
    if export.dialect == "onnx" and is_quantized(steps) and not dtypes & {"int16", "uint16"}:
        dtypes.add("int8")
    found = {_precision_of(each) for each in dtypes}
    calibrated = any(name in graph.activations and name in used for name in graph.grids)
    return Arithmetic(max(found, key=BUDGETS.__getitem__, default="float32"), calibrated)


def is_quantized(steps: Iterable[Step]) -> bool:
    return any(_QUANTIZED.search(step.op) for step in steps)


def _precision_of(dtype: str) -> str:
    return dtype if dtype in BUDGETS else "float16" if dtype.endswith("int16") else "int8"
