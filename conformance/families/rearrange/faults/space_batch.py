"""Faults of space-to-batch: the same elements, dealt in another order."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, by_plan, defined_in
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected_copies
from opconform.oracle import Plan
from opconform.oracle.plan import AxisStride

_blocks = defined_in("tf.space_batch")


def _blocked(change: Callable[[list[AxisStride]], list[AxisStride]]) -> Predictor:
    """Changes the places of whichever tensor has the blocks in its batch."""

    def predict(case: Case) -> ExpectedResults | None:
        plan: Plan = case.base
        if any(place.block > 1 for place in plan.output.places):
            return by_plan(case, replace(plan, output=plan.output._replace(blocked=change(list(plan.output.places)))))
        return by_plan(case, replace(plan, input=plan.input._replace(blocked=change(list(plan.input.places)))))

    return predict


def _column_major(places: list[AxisStride]) -> list[AxisStride]:
    unit = places[0].extent * places[0].stride
    return [
        place._replace(block_stride=unit * prod(p.block for p in places[:k]) or 1) for k, place in enumerate(places)
    ]


def _batch_outermost(places: list[AxisStride]) -> list[AxisStride]:
    batch = places[0]
    spatial = [place._replace(block_stride=place.block_stride // max(batch.extent, 1) or 1) for place in places[1:]]
    return [batch._replace(stride=batch.stride * prod(place.block for place in places)), *spatial]


def _tiles(places: list[AxisStride]) -> list[AxisStride]:
    return [AxisStride(p.block, p.block_stride, p.extent or 1, p.stride) if p.block > 1 else p for p in places]


def _edges_repeated(case: Case) -> ExpectedResults | None:
    if "paddings" not in case.params:
        return None
    axes = list(case.base.axes)
    for k, (before, _) in enumerate(case.params["paddings"], 1):

        def reads(o: int, before: int = before, last: int = axes[k].size - 1) -> list[int]:
            return [min(max(o - before, 0), last)] if last >= 0 else []

        axes[k] = axes[k]._replace(reads=reads)
    return None if case.op.is_backward else by_plan(case, replace(case.base, axes=axes))


def _other_block_size(case: Case) -> ExpectedResults | None:
    """With two block axes, the batch offset is `row * rows + column`, where it should be `row * columns + column`."""
    blocks = case.params.get("block_shape", ())
    if len(blocks) != 2 or not case.base.input.blocked or not case.base.inputs:
        return None
    group, within = np.divmod(case.sources, case.base.inputs // prod(blocks))
    other = (group // blocks[1] * blocks[0] + group % blocks[1]) % prod(blocks)
    return expected_copies(case, case.base, other * (case.base.inputs // prod(blocks)) + within)


FAULT_MODELS = [
    FaultModel(
        "other-block-size",
        "one axis's block size is used for the other's, in the batch offset",
        [_other_block_size],
        _blocks,
    ),
    FaultModel(
        "block-offsets-swapped", "offsets within a block are flattened column-major", [_blocked(_column_major)], _blocks
    ),
    FaultModel(
        "batch-outermost",
        "the batch is ordered by image and then by block offset, not the reverse",
        [_blocked(_batch_outermost)],
        _blocks,
    ),
    FaultModel(
        "blocks-are-tiles",
        "the image is cut into contiguous tiles, not into interleaved grids",
        [_blocked(_tiles)],
        _blocks,
    ),
    FaultModel("pads-with-edge", "the padding repeats the edge, where it should be zeros", [_edges_repeated], _blocks),
]
