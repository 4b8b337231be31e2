import ast
import math
import re
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.paths import ROOT

import opconform
from opconform import evaluate
from opconform.conformance.api.strategies import _cases
from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import from_numpy
from opconform.oracle import DTYPES, OPS
from opconform.oracle import evaluate as oracle
from opconform.oracle.axes import Window, windows
from opconform.oracle.dtypes import f32
from opconform.oracle.plan import Copy, Operands

nan, inf = math.nan, math.inf


@pytest.mark.parametrize(
    ("op", "values", "params", "expected"),
    [
        ("replication_pad1d", [[1, 2, 3]], {"padding": [-4, 3]}, [[3, 3]]),
        ("reflection_pad1d", [[1, 2, 3]], {"padding": [2, 1]}, [[3, 2, 1, 2, 3, 2]]),
        ("circular_pad1d", [[1, 2, 3, 4]], {"padding": [-1, 2]}, [[2, 3, 4, 2, 3]]),
        ("constant_pad_nd", [1, 2, 3], {"pad": [-1, 2], "value": 9}, [2, 3, 9, 9]),
        ("constant_pad_nd", [1, 2], {"pad": [-1, -1]}, []),
        ("space_to_batch_nd", [[1, 2, 3]], {"block_shape": [2], "paddings": [[0, 1]]}, [[1, 3], [2, 0]]),
        ("batch_to_space_nd", [[1, 3], [2, 0]], {"block_shape": [2], "crops": [[0, 1]]}, [[1, 2, 3]]),
        ("upsample_nearest_exact2d", [[[[1, 2]]]], {"output_size": [1, 1]}, [[[[2]]]]),
        ("replication_pad1d_backward", [[1, 2, 4, 8]], {"input_shape": [1, 2], "padding": [2, 0]}, [[7, 8]]),
    ],
)
def test_worked_examples(op, values, params, expected):
    assert evaluate(op, np.float32(values), **params).tolist() == expected


@pytest.mark.parametrize(
    ("window", "index"),
    [([1, 3, 3], 1), ([-0.0, 0.0], 0), ([0.0, -0.0], 0), ([nan, 5, nan, 7], 2), ([-inf, -inf], 0), ([1e-45, 3e-45], 1)],
)
def test_which_tap_wins(window, index):
    x = np.float32([window])
    output, indices = evaluate("max_pool1d", x, kernel_size=len(window))
    assert (indices.item(), output.tobytes()) == (index, x[0, index].tobytes())


def test_nearest_rounds_in_float32():
    assert evaluate("upsample_nearest2d", np.arange(26).reshape(1, 1, 1, 26), output_size=[1, 22])[0, 0, 0, 11] == 12


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("uint8", -1, 255),
        ("int8", -1.9, -1),
        ("int64", 2**53 + 1, 2**53 + 1),
        ("bool", 0.5, True),
        ("float16", 1 + 2**-11 + 2**-30, 1.0),
        ("float32", 2**53 + 2**29 + 1, 2**53 + 2**30),
        ("complex64", 1 - 2j, 1 - 2j),
    ],
)
def test_fill(dtype, value, expected):
    assert evaluate("constant_pad_nd", np.zeros(0, dtype), pad=[1, 0], value=value).item() == expected


@pytest.mark.parametrize(
    ("op", "shape", "params", "constraint"),
    [
        ("replication_pad2d", [1, 0, 2, 2], {"padding": [0] * 4}, "C2"),
        ("replication_pad1d", [1, 3], {"padding": [2**63 - 1] * 2}, "C4"),
        ("constant_pad_nd", [2], {"pad": [-3, 4]}, "C2"),
        ("constant_pad_nd", [2], {"pad": [1, 0], "value": 1e39}, "C3"),
        ("max_pool2d", [1, 2, 1, 1], {"kernel_size": [1, 2], "stride": 1, "padding": [0, 1], "dilation": [1, 2]}, "C6"),
        ("replication_pad1d_backward", [1, 3], {"input_shape": [1, 3], "padding": [1, 0]}, "G1"),
    ],
)
def test_a_refusal_names_its_constraint(op, shape, params, constraint):
    with pytest.raises(opconform.InvalidCase, match=constraint) as raised:
        evaluate(op, np.zeros(shape, "float32"), **params)
    assert OPS[op].constraints[constraint].text in str(raised.value)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_convert_as_ml_dtypes_does(name):
    dtype, theirs = DTYPES[name], np.dtype(getattr(ml_dtypes, name, name))
    patterns = np.arange(0, 2**dtype.width, 1 if dtype.size == 1 else 37).astype(f"u{dtype.size}")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal([dtype.decode(int(b)) for b in patterns], patterns.view(theirs).astype(float))
    ties = [(dtype.decode(int(b)) + dtype.decode(int(b) + 1)) / 2 for b in patterns if b < dtype.largest_bits]
    assert [dtype.encode(tie) for tie in ties] == np.float32(ties).astype(theirs).view(patterns.dtype).tolist()


@given(st.floats(allow_nan=False))
def test_encoding_is_the_hardware_s(value):
    with np.errstate(over="ignore"):
        assert DTYPES["float32"].encode(value) == np.float32(value).view(np.uint32)
    assert DTYPES["float64"].decode(DTYPES["float64"].encode(value)) == value


@given(opconform.strategies.calls("*_backward", dtypes=["float64"]), st.integers(0, 99))
def test_backward_is_the_transpose(call, seed):
    op, params, random = OPS[call.op], dict(call.params), np.random.default_rng(seed)
    saved = dict(zip(op.tensors, call.tensors, strict=True))
    x = random.integers(-99, 99, params.pop("input_shape", None) or np.shape(saved.get("input", 0))).astype(float)
    others = [saved[name] for name in op.forward_op.tensors[1:]]
    if op.forward_op.combines == "any":  # an element that another replaces has no effect, and yet a gradient
        assume(all(len(set(plane)) == len(plane) for plane in others[0].reshape(-1, math.prod(x.shape[-op.rank :]))))
    y = evaluate(op.forward_op.name, x, *others, **params | ({"value": 0} if "value" in params else {}))
    y, *indices = y if isinstance(y, tuple) else (y,)
    gradient = random.integers(-99, 99, y.shape).astype(float)
    back = evaluate(call.op, gradient, *indices or call.tensors[1:], **call.params)
    ours, theirs = (y * gradient).sum(), (x * (back[0] if isinstance(back, tuple) else back)).sum()
    assert ours == (pytest.approx(theirs, abs=1e-6) if op.weighs else theirs)


@given(opconform.strategies.calls("space_to_batch_nd"))
def test_batch_to_space_undoes_space_to_batch(call):
    dealt = evaluate(call.op, *call.tensors, **call.params)
    back = evaluate("batch_to_space_nd", dealt, block_shape=call.params["block_shape"], crops=call.params["paddings"])
    assert (back.shape, back.tobytes()) == (call.tensors[0].shape, call.tensors[0].tobytes())


@given(opconform.strategies.calls("*_pad?d"))
def test_cropping_undoes_padding(call):
    padding = [max(n, 0) for n in call.params["padding"]]
    back = evaluate("constant_pad_nd", evaluate(call.op, *call.tensors, padding=padding), pad=[-n for n in padding])
    assert back.tobytes() == call.tensors[0].tobytes()


@given(_cases("*", None).filter(lambda case: not case.op.weighs))
def test_the_three_evaluators_agree(case):
    sources = oracle.sources(case.base, case.operands)
    assert case.sources.tolist() == sources
    for k in range(0, math.prod(case.result_shape), 1 + case.size // 20):
        if case.transposed:
            assert sorted(case.plan.reads(k, case.operands)) == [o for o, source in enumerate(sources) if source == k]
        else:
            assert case.plan.source(k, case.operands) == sources[k]


def test_a_plan_has_to_say_how_several_reads_combine():
    plan, operands = Copy.of([windows(3, 1, Window(3, 1, 0, 0))]), Operands(from_numpy(np.float32([1, 9, 5])))
    for sources in (oracle.sources, vectorized.sources, lambda plan, operands: plan.source(0, operands)):
        with pytest.raises(TypeError, match="reads 3 elements"):
            sources(plan, operands)


def test_a_sum_is_rounded_once():
    terms = np.float32([[1, 2**-24, 2**-60]])
    total = evaluate("replication_pad1d_backward", terms, input_shape=[1, 1], padding=[2, 0]).item()
    assert Fraction(total) == 1 + Fraction(1, 2**23)


def _imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (prefix + alias.name for alias in node.names)


def test_the_oracle_keeps_to_the_standard_library():
    assert {name.partition(".")[0] for name in _imports("oracle")} - sys.stdlib_module_names == {"opconform"}


# What is about particular ops by its nature. Everything else in these two packages is the engine.
ABOUT_OPS = ("families", "fault_models", "adapters", "catalogue", "baselines.py", "conventions.py", "onnx_nodes.py")
ABOUT_OPS += ("pytorch.py", "init.py", "respelling.py", "readings.py", "verify", "equivalents.py", "distribution.py")
ORDINARY_WORDS = {"value", "input", "output", "pad", "stride", "dilation", "scales", "mode", "indices", "padding"}
ORDINARY_WORDS |= {"size", "strides", "output_shape", "clamp", "groups"}  # also the names of roles, facts and keys


def _spellings(path):
    """The texts that a file uses as a key, compares with, or looks for."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Subscript(value=value, slice=ast.Constant(text)) | ast.Call(
                ast.Attribute(value, "get"), [ast.Constant(text), *_]
            ):
                yield text, ast.unparse(value)
            case ast.Compare(left, _, [right]):
                yield from (
                    (a.value, ast.unparse(b)) for a, b in ((left, right), (right, left)) if isinstance(a, ast.Constant)
                )


def test_the_engine_and_the_reports_name_no_op_operand_or_parameter():
    paths = [path for folder in ("conformance", "reports") for path in (ROOT / folder).rglob("*.py")]
    paths = [path for path in paths if not set(path.parts) & set(ABOUT_OPS)]
    names = {name for op in OPS.values() for name in (*op.roles, *(each.name for each in op.parameters))}
    assert len(paths) > 100
    for path in paths:
        texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        assert not texts & {*OPS, *names - ORDINARY_WORDS}, path
        for text, holder in _spellings(path):
            assert text not in names or not re.search(r"params|inputs|results|tensors|name\b", holder), (path, text)


def test_a_long_integer_is_rounded_to_float32_once():
    assert f32(2**53 + 2**29 + 1) == 2**53 + 2**30  # through a double it would be a tie, and go down
    assert (f32(1e39), f32(2**24 + 1)) == (float("inf"), 2**24)
