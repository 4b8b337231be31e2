"""The suites that opconform is compared with, each as cases and a tolerance."""

import contextlib
import importlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import cast, from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.formats.respelling import respelt
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.conformance.generate.variations import retyped
from opconform.conformance.tools.score.formula_samples import opinfo_formula_cases
from opconform.conformance.tools.score.product_samples import opinfo_product_cases
from opconform.oracle import OPS, DType, Op
from opconform.oracle.dtypes import FLOAT32, FLOATS

_POOLS = ("max", "avg", "adaptive_avg", "adaptive_max")
_OPINFO_NAMES = {f"{kind}_pool{rank}d" for kind in _POOLS for rank in (1, 2, 3)} | {"max_unpool2d", "max_unpool3d"}
_OPINFO_NAMES |= {"interpolate", "upsample_nearest", "upsample_bilinear", "_upsample_bilinear2d_aa", "grid_sample"}
_OPINFO_NAMES |= {"pad", "constant_pad_nd", "unfold", "roll", "pixel_shuffle", "pixel_unshuffle", "channel_shuffle"}
_OPINFO_THINNING = {"float32": 1, "float16": 13, "bfloat16": 13, "float64": 13, "int64": 13}
_RANDN_CASES = 900
_LARGEST_BIAS = 1000  # of an integer product


class Baseline(NamedTuple):
    cases: Callable[[Sequence[Op]], list[Case]]
    tolerances: dict[str, tuple[float, float]]  # relative and absolute, by dtype; integers must be equal


def opinfo_samples(thinning: Mapping[str, int]) -> Iterator[tuple[Any, Any]]:
    """Yields PyTorch's samples for our ops, contiguous and not. Of max pooling's, a dtype takes 1 in n."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(0)
    for info in op_db:
        if info.name.rpartition(".")[2] in _OPINFO_NAMES and info.name != "unfold":  # That one is Tensor.unfold.
            for name in (name for name in thinning if info.supports_dtype(getattr(torch, name), "cpu")):
                samples = info.sample_inputs("cpu", getattr(torch, name), requires_grad="float" in name)
                for sample in itertools.islice(samples, 0, None, thinning[name] if ".max_pool" in info.name else 1):
                    yield from ((info, sample), (info, sample.noncontiguous()))


def _has_several_operands(op: Op) -> bool:
    """Returns whether the op is of a kind whose tensors all need values and a dtype, and not only the first."""
    return op.multiplies or op.is_formula


def _opinfo_cases(ops: Sequence[Op]) -> list[Case]:
    others = [op for op in ops if not _has_several_operands(op)]
    return opinfo_product_cases(ops) + opinfo_formula_cases(ops) + (_recorded_opinfo_cases(others) if others else [])


def _recorded_opinfo_cases(ops: Sequence[Op]) -> list[Case]:
    import torch

    from opconform.conformance.verify.audit.pytorch import record

    samples = list(opinfo_samples(_OPINFO_THINNING))
    with record() as recording, warnings.catch_warnings(action="ignore"):
        infos = {}
        for info, sample in samples:
            infos[info.full_name] = info
            result = info(sample.input, *sample.args, **sample.kwargs)
            output = result[0] if isinstance(result, tuple) else result
            if output.requires_grad:
                torch.autograd.grad(output, sample.input, torch.randn_like(output))
        for info in (each for each in infos.values() if each.error_inputs_func):
            for sample in (error.sample_input for error in info.error_inputs("cpu")):
                with contextlib.suppress(IndexError, RuntimeError, TypeError, ValueError):
                    info(sample.input, *sample.args, **sample.kwargs)
    return [case for case in recording._cases() if case.op in ops]


def onnx_node_tests() -> Iterator[tuple[str, Case, list[Any]]]:
    """Yields ONNX's node tests of the operators that we have, each with its name and its stated outputs."""
    from onnx.backend.test.case import node

    from opconform.conformance.formats.onnx_nodes import case_from_node, is_ours, opset_of

    modules = [name.removeprefix("onnx_").replace("_", "") for name, op in OPS.items() if op.dialect == "onnx"]
    with warnings.catch_warnings(action="ignore"):
        for module in (*modules, "upsample"):
            importlib.import_module(f"{node.__name__}.{module}")  # which registers its tests
    for test in node._NodeTestCases:
        (inputs, outputs), graph = test.data_sets[0], test.model.graph
        if len(graph.node) == 1 and is_ours(graph.node[0]):
            if graph.node[0].op_type == "Gemm" and np.ndim(inputs[0]) != 2:  # Only opset 29 and later allow that.
                continue
            values = {each.name: np.asarray(value) for each, value in zip(graph.input, inputs, strict=True)}
            yield test.name, case_from_node(graph.node[0], values, opset_of(test.model)), outputs


def _onnx_cases(ops: Sequence[Op]) -> list[Case]:
    """Returns each test as it is, and in the other dialects wherever one of their calls means the same."""
    own = [case for _, case, _ in onnx_node_tests()]
    others = [found.case for case in own for dialect in ("torch", "tf") if (found := respelt(case, dialect))]
    return [case for case in own + others if case.op in ops]


def _randn_cases(ops: Sequence[Op]) -> list[Case]:
    """Returns small contiguous cases in float32, with normal values and random parameters."""
    random, cases = np.random.default_rng(0), []
    for op, number in itertools.product(ops, range(_RANDN_CASES)):
        if _has_several_operands(op):
            cases += [_random_operands(random, op, FLOAT32, number)] if FLOAT32 in op.dtypes else []
            continue
        shapes = drawn_case(Seeded(f"randn/{op}/{number}"), op, FLOAT32, SizeClass("small"))
        case = with_values(shapes, Pattern.ORDINARY, number)
        values = cast(from_numpy(np.asarray(random.standard_normal(case.primary.shape))), FLOAT32)
        params = case.params | ({fill.name: float(random.standard_normal())} if (fill := op.parameter("fill")) else {})
        cases.append(Case(op, params, {**case.inputs, op.tensors[0]: values}))
    return cases


def _random_operands(random: np.random.Generator, op: Op, dtype: DType, number: int) -> Case:
    """Returns a small contiguous case. Its floating operands are normal, and its bytes and bools are uniform."""
    shapes = drawn_case(Seeded(f"randn/{op}/{number}"), op, dtype, SizeClass("small"))
    inputs = {}
    for name, each in shapes.inputs.items():
        low, high = max(each.dtype.lowest, -_LARGEST_BIAS), min(each.dtype.largest, _LARGEST_BIAS)
        draw = random.standard_normal if each.dtype.inexact else partial(random.integers, low, high + 1)
        inputs[name] = cast(from_numpy(np.asarray(draw(each.shape))), each.dtype)
    return Case(op, shapes.params, inputs)


def _assert_close_cases(ops: Sequence[Op]) -> list[Case]:
    """Returns the cases of `_randn_cases`, in each of the four floating dtypes in turn, or in each of the op's own."""
    dtypes, random = itertools.cycle(FLOATS), np.random.default_rng(0)
    cases = [
        retyped(case, next(dtypes)) or case
        for case in _randn_cases([op for op in ops if not _has_several_operands(op)])
    ]
    for op, number in itertools.product(filter(_has_several_operands, ops), range(_RANDN_CASES)):
        cases.append(_random_operands(random, op, op.dtypes[number % len(op.dtypes)], number))
    return cases


# The defaults of torch.testing.assert_close.
_DEFAULTS = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}
BASELINES = {
    "opinfo": Baseline(_opinfo_cases, _DEFAULTS),
    "assert_close": Baseline(_assert_close_cases, _DEFAULTS),
    "onnx": Baseline(_onnx_cases, {"float32": (1e-3, 1e-7)}),
    "randn": Baseline(_randn_cases, {"float32": (1e-5, 1e-8)}),
}
