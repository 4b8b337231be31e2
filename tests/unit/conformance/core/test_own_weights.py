"""The weights of a user's op are measured whole: those that are tiny, and those that cancel."""

import numpy as np
import pytest

from opconform import assert_conforms, evaluate, spec
from opconform.conformance.core.own_ops import DefinitionError
from opconform.oracle import OPS

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
LAPLACE = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
SLOPE = np.array([[-0.1, -0.2, 0, 0.2, 0.1]] * 2 + [[-0.3, -0.7, 0, 0.7, 0.3]])
GAUSS = np.exp(-2.0 * np.arange(-5, 6) ** 2)[None]


@pytest.fixture(autouse=True)
def _built_in_ops_only():
    yield
    OPS.pop("mine", None)
    OPS.pop("mine_backward", None)


def _define(function, kind=spec.weights):
    function.__name__ = "mine"
    return kind(rank=2)(function)


def _filtered(x, taps, mode, order=None):
    padded = np.pad(x, [(n // 2, n // 2) for n in taps.shape], mode)
    places = np.argwhere(taps)
    y = np.zeros_like(x)
    for i, j in places if order is None else order.permutation(places):
        y += x.dtype.type(taps[i, j]) * padded[i : i + x.shape[0], j : j + x.shape[1]]
    return y


@pytest.mark.parametrize("shape", [(1, 1), (9, 2), (8, 8), (13, 31)])
@pytest.mark.parametrize(("taps", "mode"), [(SOBEL, "reflect"), (LAPLACE, "edge"), (SLOPE, "reflect"), (SLOPE, "wrap")])
def test_terms_that_cancel_may_be_rounded_and_no_more(taps, mode, shape):
    _define(lambda x: _filtered(x, taps, mode))
    random = np.random.default_rng(0)
    for dtype, error in ((np.float32, 2e-3), (np.float64, 1e-11)):
        x = random.standard_normal(shape).astype(dtype)
        y = _filtered(x, taps, mode, random)
        if min(shape) > 2:  # in a narrower image every output is only rounding, so a right one proves nothing
            assert_conforms("mine", x, result=y)
        else:
            _assert_not_wrong(x, y)
        y[0, 0] += error
        with pytest.raises(AssertionError, match=r"output\[0, 0\]"):
            assert_conforms("mine", x, result=y)


def test_terms_that_read_one_input_may_each_be_rounded():
    taps = np.full((7, 7), 1 / 49)
    _define(lambda x: _filtered(x, taps, "edge"))
    for x in np.random.default_rng(0).standard_normal((30, 1, 1)).astype("f"):
        y = _filtered(x, taps, "edge")
        assert_conforms("mine", x, result=y)
    with pytest.raises(AssertionError, match=r"output\[0, 0\]"):
        assert_conforms("mine", x, result=y * np.float32(1 + 2**-16))


def _assert_not_wrong(x, y):
    try:
        assert_conforms("mine", x, result=y)
    except AssertionError as error:
        assert "INCONCLUSIVE" in str(error)


def test_terms_that_cancel_may_make_nan_of_an_infinity():
    _define(lambda x: _filtered(x, LAPLACE, "edge"))
    x = np.random.default_rng(0).standard_normal((8, 8)).astype("f")
    x[0, 3] = np.inf
    with np.errstate(invalid="ignore"):
        y = _filtered(x, LAPLACE, "edge")
    assert np.isnan(y[0, 3])
    assert_conforms("mine", x, result=y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 11), (1, 16), (3, 200)])
def test_a_tiny_weight_is_required(shape, dtype):
    blur = _define(lambda x: _filtered(x, GAUSS, "constant"))
    x = np.zeros(shape, dtype)
    x[0, 5] = 1
    y = blur(x.astype(float)).astype(dtype)
    assert_conforms("mine", x, result=y)
    for wrong in (0, 2 * y[0, 0]):
        y[0, 0] = wrong
        with pytest.raises(AssertionError, match=r"output\[0, 0\]"):
            assert_conforms("mine", x, result=y)


@pytest.mark.parametrize(
    "shifted",
    [
        lambda x: np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(np.eye(100)[1])),
        lambda x: x @ np.roll(np.eye(100), 1, 1),
    ],
    ids=["the rounding of a transform", "the zeros of a matrix"],
)
def test_what_is_no_weight_gives_no_allowance(shifted):
    _define(shifted)
    x = np.zeros((2, 100), "f")
    x[0, 0] = 1
    y = np.roll(x, 1, 1)
    assert_conforms("mine", x, result=y)
    y[0, 50] = 1e-20
    with pytest.raises(AssertionError, match=r"output\[0, 50\]"):
        assert_conforms("mine", x, result=y)


def test_a_move_may_go_through_float32():
    _define(lambda x: x[:, ::-1].astype(np.float32), spec.moves)
    assert evaluate("mine", np.array([[0.1, 1e300]])).tolist() == [[1e300, 0.1]]


@pytest.mark.parametrize(
    ("kind", "function", "said"),
    [
        (spec.moves, lambda x: x.astype(np.float16), "returns float16"),
        (spec.moves, lambda x: x.astype(int), "returns int64"),
        (spec.weights, lambda x: (x / 3).astype(np.float32), "returns float32"),
        (spec.weights, lambda x: x.astype(np.float32) / np.full(x.shape, 3.0), "precision of float32"),
    ],
)
def test_a_definition_in_too_narrow_a_dtype_is_told_so(kind, function, said):
    _define(function, kind)
    with pytest.raises(DefinitionError, match=f"{said}.*input.dtype"):
        evaluate("mine", np.ones((2, 8), "f"))
