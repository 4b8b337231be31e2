"""Draws the calls of pools and unpools."""

from collections.abc import Iterator
from itertools import product
from math import inf, prod

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.geometry import Geometry, spatial_axes
from opconform.conformance.families.pool.indices import PoolCases
from opconform.conformance.families.pool.windows import USUAL_WINDOWS, drawn_windows, onnx_params
from opconform.conformance.generate.cases import Cases, Sweep
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import ParamStyle, at_least, empty_only_in_batch, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window
from opconform.oracle.ops.onnx import global_pool
from opconform.oracle.ops.onnx import max_unpool as onnx_max_unpool
from opconform.oracle.ops.onnx import pool as onnx_pool
from opconform.oracle.ops.tf import pool as tf_pool
from opconform.oracle.ops.torch import adaptive_pool, max_pool, max_unpool

_EvenWindow = tuple[int, int, int, int]  # kernel size, stride, padding and dilation
_USUAL: list[_EvenWindow] = [(2, 2, 0, 1)] * 3 + [(3, 2, 1, 1)] * 3
_USUAL += [(3, 2, 0, 1), (3, 1, 1, 1), (3, 3, 0, 1), (5, 1, 2, 1), (2, 1, 0, 1)]
_SWEPT_ONNX_WINDOW = {"kernel_shape": [range(1, 5)], "strides": [range(1, 4)], "pads": [range(3)] * 2}
_ACTIVATIONS = ([0, 6], [0, inf], [-1, 1])  # all that LiteRT fuses with a floating pool


class MaxPoolCases(PoolCases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        rank = self.rank
        common = draw.choice(_USUAL[: 9 if rank == 3 else None])
        wide = draw.integer(-rank, -1) if style in ("wide", "vast") else 0
        ceil_mode = draw.chance(0.7 if style == "trap" else 0.15 if style == "usual" else 0.3)
        # Many kernels take only some of the parameters, so each is often at its default on every axis.
        strided, padded, dilated = [style == "trap" or draw.chance(share) for share in (0.7, 0.65, 0.35)]
        windows = []
        if wide and draw.chance(0.6):
            shape[:] = [1] * len(shape)
        for axis in range(-rank, 0):
            beside_wide = wide and (style == "vast" or shape[axis] == 1)
            if style == "usual":
                window = common
            elif axis == wide:
                window = _wide_window(draw, shape, axis, style)
            elif beside_wide or (style != "trap" and leaves_alone(draw, shape, shape[axis])):
                window = (1, 1, 0, 1)
            else:
                k = draw.choice((1, 2, 2, 2, 3, 3, 3, 4, 5) if rank < 3 else (1, 2, 2, 3))
                k = k if shape[axis] < 1000 else min(k, 3)
                s = draw.integer(1, 4 if style == "trap" else 3) if strided else k
                p = (k // 2 if draw.chance(0.6) else draw.integer(0, k // 2)) if padded else 0
                window = (k, s, p, draw.integer(1, 3 if rank < 3 else 2) if dilated else 1)
            k, s, p, d = window
            shortest = max(d * (k - 1) + 1 - 2 * p - (s - 1 if ceil_mode else 0), d if p and style != "trap" else 1)
            if shape[axis] < shortest:
                shape[axis] = shortest + (0 if style == "trap" else draw.integer(0, s))
            if p and d > shape[axis] and (k % 2 == 0 or p % d or draw.chance(0.5)):
                shape[axis] = d  # so that no window steps over the whole axis
            windows.append(window)
        return _torch_params(windows, ceil_mode)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        windows = [(each, False) for each in dict.fromkeys(_USUAL)] + [((2, 2, 0, 1), True), ((3, 2, 0, 1), True)]
        return [self.call(shape, _torch_params([window] * self.rank, ceil)) for window, ceil in windows]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        spatial = spatial_axes(self.op, len(shape))
        windows = [(2, 1, 0, 1) if each == axis else (1, 1, 0, 1) for each in spatial]
        return self.call(at_least(shape, axis, 2), _torch_params(windows, False)) if axis in spatial else None

    def sweep(self) -> Sweep:
        n, k, s, p, d = {1: (12, 5, 4, 2, 3), 2: (4, 3, 2, 1, 2), 3: (2, 2, 2, 1, 1)}[self.rank]
        entries = {"kernel_size": range(1, k + 1), "stride": range(1, s + 1), "padding": range(p + 1)}
        per_axis = {name: [options] * self.rank for name, options in (entries | {"dilation": range(1, d + 1)}).items()}
        return Sweep([(1,), (2,)] + [range(1, n + 1)] * self.rank, {**per_axis, "ceil_mode": (False, True)})


def _torch_params(windows: list[_EvenWindow], ceil_mode: bool) -> Params:
    columns = zip(("kernel_size", "stride", "padding", "dilation"), zip(*windows, strict=True), strict=True)
    return {name: list(column) for name, column in columns} | {"ceil_mode": ceil_mode}


def _wide_window(draw: Draw, shape: list[int], axis: int, style: ParamStyle) -> _EvenWindow:
    amount = wide_amount(draw, style)
    shape[axis] = amount + draw.integer(1, 4)
    overlapping = (amount, 1, amount // 2, 1)  # one input wins hundreds of windows: a long gradient sum
    options = [(amount, draw.choice((1, 2, amount)), 0, 1), (2, amount, 0, 1), (2, 1, 0, amount)]
    if amount <= 300 and prod(shape) <= 700:
        options += [overlapping] * 3
    return draw.choice(options)


class OnnxPoolCases(Cases):
    RANKS = 4, 4, 4, 3, 3, 5

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        empty_only_in_batch(shape)
        auto_pad = draw.choice(("NOTSET",) * 5 + ("SAME_UPPER", "SAME_UPPER", "SAME_LOWER", "VALID"))
        drawn, pads = list(shape), auto_pad == "NOTSET" and draw.chance(0.75)
        windows = drawn_windows(draw, shape, range(2, len(shape)), style, pads=pads, dilates=True)
        if auto_pad in ("SAME_UPPER", "SAME_LOWER") and style in ("small", "trap"):  # the window need not fit
            shape[2:] = [max(n, window.dilation) for n, window in zip(drawn[2:], windows, strict=True)]
        share = 0.5 if style == "trap" else 0.25
        flags = {each.name: draw.chance(share) for each in self.op.parameters if each.kind == "flag"}
        return onnx_params(self.op, windows, auto_pad=auto_pad, **flags)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls: list[tuple[Window, Params]] = [(Window(k, s, (k - 1) // 2, (k - 1) // 2), {}) for k, s in USUAL_WINDOWS]
        calls += [(Window(k, s, 0, 0), {"auto_pad": "SAME_UPPER"}) for k, s in USUAL_WINDOWS[:3]]
        calls += [(Window(3, 2, 0, 1), {}), (Window(3, 2, 0, 0), {"ceil_mode": True})]
        return [self.call(shape, onnx_params(self.op, [window] * (len(shape) - 2), **more)) for window, more in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        windows = [Window(2, 1, 0, 1) if k == axis else Window(1, 1, 0, 0) for k in range(2, len(shape))]
        return self.call(shape, onnx_params(self.op, windows)) if axis >= 2 else None

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        """Yields each mode with each setting of the flags, on axes that the windows do not fill."""
        modes = {each.name: each.options for each in self.parameters if each.kind in ("flag", "choice")}
        for chosen, rank in product(product(*modes.values()), (1, 2)) if dtype is op.dtypes[0] else ():
            params = onnx_params(op, [Window(3, 2, 0, 0)] * rank, **dict(zip(modes, chosen, strict=True)))
            if case := valid_case_without_values(op, dtype, self.call((1, 2, 6, 8)[: rank + 2], params)):
                yield case, Pattern.ORDINARY

    def sweep(self) -> Sweep:
        lists = _SWEPT_ONNX_WINDOW | {"dilations": [range(1, 3)]}
        options = {each.name: lists.get(each.name, each.options) for each in self.parameters}
        return Sweep([(1,), (2,), range(1, 9)], options)

    def params_breaking(self, base: Case, constraint: str) -> Params:
        rank = len(base.shape) - 2
        if constraint == "C6":
            return {"auto_pad": "VALID", "pads": [1] * 2 * rank}
        return {"auto_pad": "NOTSET", "pads": [40] + [0] * (2 * rank - 1)} if constraint == "C7" else {}


class GlobalPoolCases(Cases):
    RANKS = 4, 4, 4, 3, 5

    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        empty_only_in_batch(shape)
        if style in ("wide", "vast"):
            shape[draw.integer(2, len(shape) - 1)] = wide_amount(draw, style)
        return {}

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        return [self.call(shape, {}), self.call((*shape[:2], 7, 7), {})]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        if axis != len(shape) - 1:
            return None
        # A long axis is the channels', since a single output would be a sum of millions of terms.
        return self.call((1, shape[axis], *[1] * (len(shape) - 2)) if shape[axis] > 2**20 else shape, {})

    def sweep(self) -> Sweep:
        return Sweep([(1, 2), range(1, 10), range(1, 12), range(1, 20)], {})


class OnnxUnpoolCases(PoolCases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        empty_only_in_batch(shape)
        # The windows are those of the pool that this undoes, so the shape that they were drawn for is the output's.
        windows = drawn_windows(draw, shape, range(2, len(shape)), style, pads=draw.chance(0.5), dilates=False)
        unpooled = list(shape)
        if draw.chance(0.5) or style != "small" or prod(shape) > 20_000:
            shape[2:] = [window.count(n) for n, window in zip(shape[2:], windows, strict=True)]
        pairs = zip(shape[2:], windows, strict=True)
        derived = [(n - 1) * each.stride + each.kernel - each.before - each.after for n, each in pairs]
        stated = [*shape[:2], *map(max, derived, unpooled[2:])] if min(derived) < 1 or draw.chance(0.3) else None
        return onnx_params(self.op, windows, output_shape=stated)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        windows = [Window(2, 2, 0, 0)] * (len(shape) - 2)
        odd = [*shape[:2], *(2 * n + 1 for n in shape[2:])]
        return [self.call(shape, onnx_params(self.op, windows, output_shape=each)) for each in (None, odd)]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        windows = [Window(2 if k == axis else 1, 1, 0, 0) for k in range(2, len(shape))]
        return self.call(shape, onnx_params(self.op, windows)) if axis >= 2 else None

    def sweep(self) -> Sweep:
        return Sweep([(1, 2), (2,), range(1, 9)], {**_SWEPT_ONNX_WINDOW, "output_shape": (None,)})


class TfPoolCases(Cases):
    def draw_params(self, draw: Draw, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
        drawn, padding = list(shape), draw.choice(("SAME", "SAME", "VALID"))
        windows = drawn_windows(draw, shape, (1, 2), style, pads=False, dilates=False)
        if padding == "SAME" and style in ("small", "trap"):  # the input may then be smaller than the window
            shape[:] = drawn
        elif style == "usual" and draw.chance(0.2):  # as before a classifier
            windows, padding = [Window(n, draw.choice((1, n)), 0, 0) for n in shape[1:3]], "VALID"
        clamp = _drawn_clamp(draw, dtype) if draw.chance(0.3) else None
        return _tf_params([each.kernel for each in windows], [each.stride for each in windows], padding, clamp)

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        calls = [_tf_params([k, k], [s, s], "SAME") for k, s in USUAL_WINDOWS]
        calls += [_tf_params([k, k], [s, s], "VALID") for k, s in USUAL_WINDOWS[:2]]
        calls += [_tf_params([2, 2], [2, 2], "VALID", [0, 6]), _tf_params(list(shape[1:3]), [1, 1], "VALID")]
        return [self.call(shape, each) for each in calls]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        params = _tf_params([2, 1] if axis == 1 else [1, 2], [1, 1], "SAME")
        return self.call(shape, params) if axis in (1, 2) else None

    def sweep(self) -> Sweep:
        options = _tf_params([range(1, 5)] * 2, [range(1, 4)] * 2, ("SAME", "VALID"), (None,))
        return Sweep([(1,), range(1, 8), range(1, 8), (2,)], options)

    def params_breaking(self, base: Case, constraint: str) -> Params:
        return {"clamp": [1, 0]} if constraint == "C4" else {}


def _drawn_clamp(draw: Draw, dtype: DType) -> list[float]:
    if dtype.inexact:
        return list(draw.choice(_ACTIVATIONS * 3 + ([-0.5, 0.75],)))
    low = draw.choice((0, 3, 60) if dtype.kind == "uint" else (-128, -40, -5, 0, 0, 3))
    return [low, draw.choice((low + 6, low + 50, 127, int(dtype.largest)))]


def _tf_params(ksize: object, strides: object, padding: object, clamp: object = None) -> Params:
    return {"ksize": ksize, "strides": strides, "padding": padding, "clamp": clamp}


GENERATORS = {
    max_pool: MaxPoolCases,
    **dict.fromkeys([adaptive_pool, max_unpool], PoolCases),
    onnx_pool: OnnxPoolCases,
    global_pool: GlobalPoolCases,
    onnx_max_unpool: OnnxUnpoolCases,
    tf_pool: TfPoolCases,
}
