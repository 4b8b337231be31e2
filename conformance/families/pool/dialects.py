"""The calls of each dialect that may mean what a pool does."""

from collections.abc import Iterator
from itertools import product

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.formats.respelling import Guess, spatial_sizes
from opconform.oracle import Params
from opconform.oracle.axes import Window


def guesses(case: Case) -> Iterator[Guess]:
    if case.op.index_operand:
        return
    kind, sizes = "avg" if case.op.weighs else "max", spatial_sizes(case, case.result_shape)
    name = "average" if case.op.weighs else "max"
    yield f"onnx_global_{name}_pool", {}
    counting: list[Params] = [{"count_include_pad": each} for each in (False, True)] if case.op.weighs else [{}]
    for windows, ceil_mode, counts in product(_windows(case), (False, True), counting):
        kernel, stride, before, after, dilation = map(list, zip(*windows, strict=True))
        own = {"kernel_size": kernel, "stride": stride, "padding": before, "ceil_mode": ceil_mode, **counts}
        yield f"{kind}_pool{len(sizes)}d", own | ({} if case.op.weighs else {"dilation": dilation})
        attributes = {"kernel_shape": kernel, "strides": stride, "pads": before + after, "dilations": dilation}
        yield f"onnx_{name}_pool", {**attributes, "ceil_mode": ceil_mode, **counts}
        if not ceil_mode and not counts.get("count_include_pad") and max(dilation) == 1:
            for padding in ("VALID", "SAME"):
                yield f"tf_{kind}_pool", {"ksize": kernel, "strides": stride, "padding": padding}
    yield f"adaptive_{kind}_pool{len(sizes)}d", {"output_size": sizes}


def _windows(case: Case) -> Iterator[list[Window]]:
    """Yields the windows as given, with even padding, and with what ceil_mode adds as padding.

    Those of an adaptive pool are as they would be if all had one size.
    """
    axes = [case.base.axes[k] for k in spatial_axes(case.op, len(case.base.axes))]
    if not all(axis.length for axis in axes):
        return
    even = [Window(a.size - (a.length - 1) * (a.size // a.length), max(a.size // a.length, 1), 0, 0) for a in axes]
    given = [axis.form if isinstance(axis.form, Window) else other for axis, other in zip(axes, even, strict=True)]
    yield given
    yield [each._replace(after=each.before) for each in given]
    ends = [(a.length - 1) * w.stride + w.span - w.before - a.size for a, w in zip(axes, given, strict=True)]
    yield [each._replace(after=max(end, 0)) for each, end in zip(given, ends, strict=True)]
