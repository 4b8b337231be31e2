"""Describes a call of one LiteRT operator."""

from typing import Any

from opconform.conformance.core.arrays import Array

Call = dict[str, Any]  # an `operator`, its `tensors` and `options`, the `quantization`, and which `kernels` run it


def operator_call(operator: str, table: str, *tensors: Array, **options: Any) -> Call:
    return {"operator": operator, "table": table, "tensors": tensors, "options": options, "quantization": (1.0, 0)}
