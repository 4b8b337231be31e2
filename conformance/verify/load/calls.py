"""Reads a model's steps as calls of our ops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible
from opconform.conformance.core.interop import case_of
from opconform.conformance.core.sampling import expressed
from opconform.conformance.formats.limits import MOST_PRODUCTS
from opconform.conformance.verify.load.graph import Graph, Step, Values
from opconform.oracle import BUILT_IN_OPS, Tensor
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.product import Product

_MOST_ELEMENTS = 2**24

# Our op, its name in TensorFlow and in LiteRT, and the parameters that its further inputs are.
TF_OPS = [
    ("tf_max_pool", "MaxPool", "MAX_POOL_2D"),
    ("tf_avg_pool", "AvgPool", "AVERAGE_POOL_2D"),
    ("tf_resize_nearest", "ResizeNearestNeighbor", "RESIZE_NEAREST_NEIGHBOR", "size"),
    ("tf_resize_bilinear", "ResizeBilinear", "RESIZE_BILINEAR", "size"),
    ("tf_pad", "Pad", "PAD", "paddings"),
    ("tf_pad", "PadV2", "PADV2", "paddings", "constant_values"),
    ("tf_mirror_pad", "MirrorPad", "MIRROR_PAD", "paddings"),
    ("tf_depth_to_space", "DepthToSpace", "DEPTH_TO_SPACE"),
    ("tf_space_to_depth", "SpaceToDepth", "SPACE_TO_DEPTH"),
    ("space_to_batch_nd", "SpaceToBatchND", "SPACE_TO_BATCH_ND", "block_shape", "paddings"),
    ("batch_to_space_nd", "BatchToSpaceND", "BATCH_TO_SPACE_ND", "block_shape", "crops"),
]


def valid_call(name: str, tensors: Sequence[Array], params: Mapping[str, Any]) -> Case:
    """Returns the call as a case. Raises Inexpressible if it is not a valid one."""
    op = BUILT_IN_OPS[name]
    numbers = {each.name for each in op.parameters if each.kind == "number" and params.get(each.name) is not None}
    scalars = {key: np.asarray(params[key]).item() for key in numbers}
    return expressed(lambda: case_of(op, tensors, {**params, **scalars}))


def check_size(case: Case) -> None:
    """Raises Inexpressible for a product or a formula that would take too long or too much memory to judge."""
    plan = None if case.violation else case.base
    if isinstance(plan, Formula) and plan.largest_node > _MOST_ELEMENTS:
        raise Inexpressible(f"it has more than {_MOST_ELEMENTS:,} elements in a tensor")
    if isinstance(plan, Product) and (prod(plan.loops.values()) > MOST_PRODUCTS or case.size > _MOST_ELEMENTS):
        raise Inexpressible(f"it has more than {MOST_PRODUCTS:,} products, or {_MOST_ELEMENTS:,} elements in a tensor")


def recorded_call(step: Step, values: Values, output: Array | None) -> Case:
    """Returns a step's call. Where engines may differ on the output's size, it has the recorded one."""
    if not step.call or any(name not in values for name in step.inputs):
        raise Inexpressible("its inputs were not computed")
    case = step.call(values)
    check_size(case)
    alike = [each for each in case.readings if output is not None and each.result_shape == output.shape]
    if not alike or len(alike) == len(case.readings):
        return case
    return case.with_plan(replace(alike[0].plan, readings=[each.plan for each in alike[1:]]))


def call_without_values(graph: Graph, step: Step, values: Values) -> Case | None:
    """Returns all that two frameworks have to agree on: the call in float32, with no values or fused clamp."""
    output = graph.values.get(step.outputs[0])
    try:
        case = recorded_call(step, values, output)
    except Inexpressible:
        return None
    grid, params = graph.grids.get(step.inputs[0]), dict(case.params)
    if (fill := case.op.parameter("fill")) and grid and not case.dtype.inexact:
        params[fill.name] = (params[fill.name] - grid.zero_point) * grid.scale
    if clamp := case.op.parameter("clamp"):
        params[clamp.name] = None
    inputs = {name: Tensor(case.op.dtype_of(name, FLOAT32), each.shape, b"") for name, each in case.inputs.items()}
    plain = Case(case.op, params, inputs)
    if plain.violation:
        return None
    sized = [each.plan for each in plain.readings if each.result_shape == case.result_shape]
    return plain.with_plan(replace(sized[0], readings=sized[1:])) if plain.plan.readings and sized else plain
