"""Faults of the ops that only rearrange: shuffles, rolls and columns."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, by_plan, defined_in, misreads
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected_copies
from opconform.oracle.axes import Window
from opconform.oracle.plan import AxisStride

Places = list[AxisStride]


def _placed(change: Callable[[Places], Places]) -> Predictor:
    """Changes the places of the tensor in whose channels the taps or the blocks lie. The last three are C, H and W."""

    def predict(case: Case) -> ExpectedResults | None:
        plan = case.base
        if plan.output.blocked and plan.outputs:
            return by_plan(case, replace(plan, output=plan.output._replace(blocked=change(list(plan.output.blocked)))))
        if plan.input.blocked and plan.inputs:
            return by_plan(case, replace(plan, input=plan.input._replace(blocked=change(list(plan.input.blocked)))))
        return None

    return predict


def _depth_first(places: Places) -> Places:
    *leading, c, h, w = places
    across = w.block_stride * c.extent
    return [
        *leading,
        c._replace(stride=w.block_stride),
        h._replace(block_stride=across * w.block),
        w._replace(block_stride=across),
    ]


def _block_transposed(places: Places) -> Places:
    if len(blocked := [k for k, place in enumerate(places) if place.block > 1]) == 2:
        h, w = (places[k] for k in blocked)
        places[blocked[0]], places[blocked[1]] = (
            h._replace(block_stride=w.block_stride),
            w._replace(block_stride=h.block_stride),
        )
    return places


def _channels_first(places: Places) -> Places:
    """Of NHWC."""
    n, h, w, c = places
    return [n, h._replace(block_stride=w.block), w._replace(block_stride=1), c._replace(stride=h.block * w.block)]


def _channels_innermost(places: Places) -> Places:
    *leading, c, h, w = places
    across = w.stride * c.extent
    return [*leading, c._replace(stride=w.stride), h._replace(stride=across * w.extent), w._replace(stride=across)]


def _taps_transposed(places: Places) -> Places:
    *leading, h, w = places
    return [*leading, h._replace(stride=w.stride), w._replace(stride=w.stride * h.extent)]


def _rows_by_span(case: Case) -> ExpectedResults | None:
    """Of Col2Im: a row's number is taken apart by the spans of the dilated block."""
    image, windows = case.result_shape, [axis.form for axis in case.base.axes if isinstance(axis.form, Window)]
    spans, counts = [each.span for each in windows], [w.count(n) for w, n in zip(windows, image[2:], strict=True)]
    batch, rows, columns = np.indices(case.shape).reshape(3, -1)
    targets, inside = batch * image[1] + rows // prod(spans), np.ones(len(rows), bool)
    places = np.unravel_index(rows % prod(spans), spans), np.unravel_index(columns, counts)
    for window, n, tap, o in zip(windows, image[2:], *places, strict=True):
        i = o * window.stride - window.before + tap * window.dilation
        targets, inside = targets * n + i, inside & (i >= 0) & (i < n)
    return expected_copies(case, case.base, np.where(inside, targets, -1))


def _other_groups(case: Case) -> ExpectedResults | None:
    groups = case.params.get("groups")
    return misreads(lambda params: {"groups": max(case.shape[1] // groups, 1)})[0](case) if groups else None


FAULT_MODELS = [
    FaultModel(
        "blocks-outermost",
        "the block offsets lie outside the channels, as in TensorFlow and ONNX's DCR mode",
        [_placed(_depth_first)],
        defined_in("torch.shuffle"),
    ),
    FaultModel(
        "block-transposed",
        "the row and the column within a block are swapped",
        [_placed(_block_transposed)],
        defined_in("torch.shuffle", "onnx.depth", "tf.depth"),
    ),
    FaultModel(
        "blocks-innermost",
        "the block offsets lie inside the channels, as in PyTorch and ONNX's CRD mode",
        [_placed(_channels_first)],
        defined_in("tf.depth"),
    ),
    FaultModel(
        "shuffle-inverted",
        "this is the inverse shuffle, with `C / groups` groups",
        [_other_groups],
        defined_in("torch.shuffle"),
        local=False,
    ),
    FaultModel(
        "columns-channels-last",
        "a column holds tap after tap, each with all its channels, as in TensorFlow",
        [_placed(_channels_innermost)],
        defined_in("torch.im2col"),
    ),
    FaultModel(
        "taps-column-major",
        "the taps of a window are in column-major order",
        [_placed(_taps_transposed)],
        defined_in("torch.im2col"),
    ),
    FaultModel(
        "rows-by-dilated-block",
        "a row is split into its channel and its tap by the size of the dilated block, not of the block",
        [_rows_by_span],
        defined_in("onnx.col2im"),
        local=False,
    ),
    FaultModel(
        "rolls-backwards",
        "the shift has the other sign",
        misreads(lambda params: {"shifts": [-n for n in params["shifts"]]}),
        defined_in("torch.roll"),
    ),
]
