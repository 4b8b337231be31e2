"""GlobalMaxPool and GlobalAveragePool."""

from opconform.oracle.axes import adaptive, adaptive_mean, kept
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.op import NOT_EMPTY, constrained, forward_only, require
from opconform.oracle.plan import Linear, Max, Plan
from opconform.oracle.signature import ANY_IMAGE, Signature
from opconform.oracle.tensor import Shape, Tensor

_CONSTRAINTS = {"C1": "The input is `[N, C, spatial...]`, with at least one spatial axis.", "C2": NOT_EMPTY}


@constrained(**_CONSTRAINTS)
def onnx_global_max_pool(input: Tensor) -> Plan:
    """The maximum of each plane, in `[N, C, 1, ...]`. Ties and NaN are as open as in `onnx_max_pool`."""
    pooled = [adaptive(n, 1) for n in _spatial(input.shape)]
    return Max.of(kept(input.shape[:2]) + pooled, plane=max(input.count, 1), any_winner=True)


@constrained(**_CONSTRAINTS)
def onnx_global_average_pool(input: Tensor) -> Plan:
    """The mean of each plane, in `[N, C, 1, ...]`."""
    pooled = [adaptive_mean(n, 1) for n in _spatial(input.shape)]
    return Linear.of(kept(input.shape[:2]) + pooled)


def _spatial(shape: Shape) -> Shape:
    require(len(shape) >= 3, "C1", shape)
    require(all(shape[1:]), "C2", shape)
    return shape[2:]


_SIGNATURE = Signature([ANY_IMAGE], FLOATS)
OPS = [
    forward_only(onnx_global_max_pool, _SIGNATURE, (), "max"),
    forward_only(onnx_global_average_pool, _SIGNATURE, (), "weighted"),
]
