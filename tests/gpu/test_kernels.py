"""Our CUDA source, under emulation. test_gpu.py has what needs a real GPU."""

from functools import cache
from math import prod

import pytest
from kernel_cases import assert_emulation_conforms, cases_by_path, compiled_together, kernels_of, path_of

from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.tools.bench.distribution import random_workloads
from opconform.conformance.tools.bench.workloads import BUILT_IN, perturbed, read_workloads
from opconform.gpu_impl.runtime import dispatch, fields
from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.compiling import SOURCE_ROOT
from opconform.oracle import DTYPES


def assert_all_conform(cases):
    with compiled_together(cases):
        for case in cases:
            assert_emulation_conforms(case)


def test_every_path_is_reached_by_the_suite_and_is_right(monkeypatch):
    reached = cases_by_path()
    sources = "".join(path.read_text() for path in SOURCE_ROOT.glob("*/*.cu*"))
    templates = {part.split()[0] for part in sources.split("\nstruct ") if "void run(" in part}
    assert {path[0] for path in reached} == templates - {"Copy"}
    workloads = read_workloads(BUILT_IN, [DTYPES["float32"], DTYPES["bfloat16"]])
    timed = {path_of(kernels_of(each.case)[0]) for workload in workloads for each in (workload, perturbed(workload, 1))}
    assert timed <= set(reached)
    cases = [spec.materialize() for _, spec in reached.values()]
    assert_all_conform(cases)

    monkeypatch.setattr(fields, "NARROW_LIMIT", 0)  # what only giants take otherwise
    monkeypatch.setattr(dispatch, "_plans", BoundedCache(100))
    assert all("<i64" in kernel.expression for case in cases for kernel in kernels_of(case))
    assert_all_conform(cases)


@cache
def _workloads():
    return random_workloads(48, 0)


@pytest.mark.parametrize("number", range(48))
def test_random_workloads_are_right_at_a_smaller_size(number):
    """The suite's cases are mostly too small for the kernels that are compiled for one window."""
    case = _workloads()[number].case
    channels = range(len(case.shape))[-1 if case.op.channels_last else 1]
    blocks = case.geometry.params.get("block_size", 1) ** 2
    shape = (max(9 // blocks, 1) * blocks, *case.shape[1:])
    while prod(shape) > 60_000 and shape[channels] > 1 and not case.op.name.startswith("pixel_shuffle"):
        shape = tuple(n // 2 if k == channels else n for k, n in enumerate(shape))
    shape = (blocks, *shape[1:]) if prod(shape) > 60_000 else shape
    small = case_without_values(case.op, case.dtype, Geometry.of(case.op, shape, case.geometry.params)).with_layouts(
        case.layouts, ()
    )
    assert_emulation_conforms(with_values(small, Pattern.TIES, number))


def test_random_workloads_repeat_with_their_seed_and_have_the_stated_size():
    first, again, other = (random_workloads(60, seed) for seed in (1, 1, 2))
    assert first == again != other
    sizes = [max(prod(each.case.shape), prod(each.case.output_shape)) for each in first]
    assert all(32e6 <= size <= 64e6 for size in sizes)
