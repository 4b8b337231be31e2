"""A model's steps as calls of our ops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible, UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.verify.load.graph import Graph, Step, Values
from opconform.oracle import BUILT_IN_OPS, InvalidCase, Tensor
from opconform.oracle.dtypes import FLOAT32


def valid_call(name: str, tensors: Sequence[Array], params: Mapping[str, Any]) -> Case:
    """Raises Inexpressible."""
    op = BUILT_IN_OPS[name]
    numbers = {each.name for each in op.parameters if each.kind == "number"}
    try:
        case = case_of(
            op, tensors, {k: np.asarray(x).item() if k in numbers and x is not None else x for k, x in params.items()}
        )
        if case.violation:
            raise case.violation
        check_coordinates(case)
    except (InvalidCase, UsageError) as error:
        raise Inexpressible(str(error)) from None
    return case


def recorded_call(step: Step, values: Values, output: Array | None) -> Case:
    """Where engines may differ on the output's size, it is the one that was recorded. Raises Inexpressible."""
    if not step.call or any(name not in values for name in step.inputs):
        raise Inexpressible("its inputs were not computed")
    case = step.call(values)
    alike = [each for each in case.readings if output is not None and each.result_shape == output.shape]
    if not alike or len(alike) == len(case.readings):
        return case
    return case.with_plan(replace(alike[0].plan, readings=[each.plan for each in alike[1:]]))


def geometry(graph: Graph, step: Step, values: Values) -> Case | None:
    """The call without values, in float32 and with no fused clamp: all that two frameworks have to agree on."""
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
