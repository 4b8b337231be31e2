"""Describes a call of one LiteRT operator."""

from typing import Any

from opconform.conformance.core.arrays import Array

# A call has an `operator`, its `tensors` and `options`, and the `quantization` of its narrow integers. The first tensor
# is the input, and the others are constants. It may also have:
# - `quantizations`, for tensors that have their own: by place, the scales, the zero points and the axis of those;
# - the `order` in which the operator takes its tensors;
# - which `kernels` run it.
Call = dict[str, Any]


def operator_call(operator: str, table: str, *tensors: Array | None, **options: Any) -> Call:
    return {"operator": operator, "table": table, "tensors": tensors, "options": options, "quantization": (1.0, 0)}
