"""The largest cases that a file or a command line may describe. Past them, nothing is allocated."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.conformance.core.arrays import raw
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.sampling import check_coordinates
from opconform.oracle import InvalidCase
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.plan import Lookup
from opconform.oracle.product import Product
from opconform.oracle.sampling import Sampled

MOST_RANK = 24
MOST_ELEMENTS = 2**28
GIANT_FROM = 2**26  # a repeating tensor this large stays a formula
MOST_GIANT_ELEMENTS = 2**35
MOST_AXIS = 2**26
MOST_READS = 2**30
MOST_IN_A_FORMULA = 2**25  # the judge holds about twenty arrays of that size, in float64
MOST_PRODUCTS = 2**34  # BLAS adds these up


def check_shape(shape: Sequence[int], *, giant: bool = False) -> None:
    if len(shape) > MOST_RANK:
        raise UsageError(f"a rank of {len(shape)} is past the limit of {MOST_RANK}")
    limit = MOST_GIANT_ELEMENTS if giant else MOST_ELEMENTS
    if max(shape, default=0) > MOST_AXIS or prod(n or 1 for n in shape) > limit:
        raise UsageError(f"shape {list(shape)} is past the limit of {limit:,} elements, or {MOST_AXIS:,} on one axis")


def check_case(case: Case) -> None:
    """Refuses a case past the limits, or with an index outside its plane, for which the op has no meaning."""
    check_shape([abs(n) for n in case.shape], giant=case.giant)
    if case.violation:
        return
    plan = case.base
    check_shape(case.result_shape, giant=case.giant)
    check_shape(case.output_shape, giant=case.giant)
    for name, layout in case.layouts.items():
        shape = case.shape_of(name)
        if len(layout.order) != len(shape):
            raise UsageError(f"the layout of {name} has {len(layout.order)} axes, not {len(shape)}")
        if Placement.of(case.dtype, shape, layout).span > 4 * MOST_ELEMENTS or case.giant:
            raise UsageError(f"the layout of {name} spans more than {4 * MOST_ELEMENTS:,} elements")
    if case.giant and isinstance(plan, Sampled | Product | Formula):
        raise UsageError(f"{case.op} takes no giants")
    if isinstance(plan, Formula):
        if plan.largest_node > MOST_IN_A_FORMULA:
            raise UsageError(f"a value on the way to its result has more than {MOST_IN_A_FORMULA:,} elements")
    elif isinstance(plan, Product):
        if prod(plan.loops.values()) > MOST_PRODUCTS:
            raise UsageError(f"it adds up more than {MOST_PRODUCTS:,} products in all")
    elif isinstance(plan, Sampled):
        try:
            check_coordinates(case)
        except InvalidCase as error:
            raise UsageError(str(error)) from None
    elif not isinstance(plan, Lookup) or plan.windowed:
        window = prod(max(len(axis.reads(axis.length // 2)), 1) for axis in plan.axes if axis.length)
        if window * (1000 if case.giant else plan.outputs) > MOST_READS:
            raise UsageError(f"its windows read more than {MOST_READS:,} elements in all")
    if case.op.index_operand and np.any(raw(case.inputs[case.op.index_operand]) >= plan.plane):
        raise UsageError(f"an index lies outside its plane of {plan.plane} elements")
