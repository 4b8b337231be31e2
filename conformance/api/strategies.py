"""Hypothesis strategies, from the same generators as a run's cases."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st

from opconform.conformance.core.arrays import Array, numpy_type
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import dtype_named, ops_matching
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import REGULAR
from opconform.conformance.generate.specs import draw_spec
from opconform.conformance.judge.evidence import is_conclusive

__all__ = ["Call", "calls"]

_SIZE_CLASSES = sorted(
    (focus for focus in REGULAR if focus.length < 100),
    key=lambda focus: (focus.sizes != "small", focus.style != "small", focus.length),
)


class Call(NamedTuple):
    """A valid call: `kernel(*call.tensors, **call.params)`."""

    op: str
    tensors: tuple[Array | None, ...]  # NumPy arrays with the strides that were drawn, or None for an absent bias
    params: dict[str, Any]


def calls(op: str = "*", *, dtypes: Sequence[Any] | None = None) -> st.SearchStrategy[Call]:
    """Draws valid calls of the ops that a name or a glob selects, in the given dtypes or in all that each op has.

    Each is one on which `assert_conforms` can tell a right result from a wrong one.
    """
    return _cases(op, dtypes).filter(is_conclusive).map(_call)


class _Hypothesis(Draw):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return self._draw(st.integers(low, high))


def _cases(glob: str, names: Sequence[Any] | None) -> st.SearchStrategy[Case]:
    wanted = None if names is None else [dtype_named(name) for name in names]
    plain = [(op, dtype) for op in ops_matching([glob]) for dtype in op.dtypes if not dtype.quantized]
    pairs = [(op, dtype) for op, dtype in plain if wanted is None or dtype in wanted]
    if not pairs:
        raise UsageError(f"{glob} is defined for none of the dtypes {names}")

    @st.composite
    def cases(draw: st.DrawFn) -> Case:
        source = _Hypothesis(draw)
        return draw_spec(source, *source.choice(pairs), source.choice(_SIZE_CLASSES)).materialize()

    return cases()


def _call(case: Case) -> Call:
    arrays = {}
    for name, tensor in case.inputs.items():
        place = Placement.of(tensor.dtype, tensor.shape, case.layouts.get(name))
        arrays[name] = place.elements(place.holding(tensor)).view(numpy_type(tensor.dtype))
    return Call(case.op.name, tuple(map(arrays.get, case.op.tensors)), case.params)
