import ast
import math
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import opconform
from opconform import evaluate
from opconform.conformance import bulk
from opconform.conformance.strategies import _cases
from opconform.oracle import DTYPES, OPS
from opconform.oracle import evaluate as oracle
from opconform.oracle.dtypes import f32
from opconform.oracle.pointwise import Pointwise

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
    assert OPS[op].constraints[constraint] in str(raised.value)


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
    params, random = dict(call.params), np.random.default_rng(seed)
    x = random.integers(-99, 99, params.pop("input_shape")).astype(float)
    y = evaluate(call.op.removesuffix("_backward"), x, **params | ({"value": 0} if "value" in params else {}))
    y, *indices = y if isinstance(y, tuple) else (y,)
    gradient = random.integers(-99, 99, y.shape).astype(float)
    assert (y * gradient).sum() == (x * evaluate(call.op, gradient, *indices, **call.params)).sum()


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


@given(_cases("*", None))
def test_the_three_evaluators_agree(case):
    sources, pointwise = oracle.sources(case.plan, case.inputs), Pointwise(case.plan, case.inputs)
    assert bulk.sources(case.plan, case.inputs).tolist() == sources
    for k in range(0, math.prod(case.result_shape), 1 + case.size // 20):
        if case.op.forward:
            assert sorted(pointwise.terms(k)) == [o for o, source in enumerate(sources) if source == k]
        else:
            assert pointwise.source(k) == sources[k]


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


@pytest.mark.parametrize("folder", ["oracle", "gpu_impl", "reports"])
def test_no_sibling_is_imported(folder):
    ours = {name.split(".")[1] for name in _imports(folder) if name.startswith("opconform.")}
    assert ours == {folder}


def test_the_oracle_keeps_to_the_standard_library():
    assert {name.partition(".")[0] for name in _imports("oracle")} - sys.stdlib_module_names == {"opconform"}


def test_the_engine_and_the_reports_name_no_op():
    folders = ["reports", "conformance/run", "conformance/workers", "conformance/files"]
    text = "".join(path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    assert [name for name in OPS if name in text] == []


def test_a_long_integer_is_rounded_to_float32_once():
    assert f32(2**53 + 2**29 + 1) == 2**53 + 2**30  # through a double it would be a tie, and go down
    assert (f32(1e39), f32(2**24 + 1)) == (float("inf"), 2**24)
