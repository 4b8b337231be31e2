"""An op is read from the user's NumPy function, or the function is refused."""

import numpy as np
import pytest

from opconform import InvalidCase, assert_conforms, evaluate, spec
from opconform.conformance.core.own_ops import DefinitionError
from opconform.oracle import OPS


@pytest.fixture(autouse=True)
def _built_in_ops_only():
    before = set(OPS)
    yield
    for name in set(OPS) - before:
        del OPS[name]


def test_a_move_gets_a_backward_and_is_judged_to_the_bit():
    @spec.moves(rank=1, pads=spec.integers(2, 0, 3))
    def repeat_and_pad(input, *, pads):
        return np.pad(np.repeat(input, 2), pads)

    x = np.int8([5, -7])
    assert evaluate("repeat_and_pad", x, pads=[1, 0]).tolist() == [0, 5, 5, -7, -7]
    assert evaluate("repeat_and_pad_backward", np.float32([9, 1, 2, 4, 8]), input_shape=[2], pads=[1, 0]).tolist() == [
        3,
        12,
    ]
    with pytest.raises(AssertionError, match="-0"):
        assert_conforms("repeat_and_pad", np.float32([-0.0]), result=np.float32([0, 0]), pads=[0, 0])
    with pytest.raises(InvalidCase, match="pads"):
        evaluate("repeat_and_pad", x, pads=[4, 0])


@pytest.mark.parametrize("length", [5, 3000])
def test_weights_are_measured_at_any_size(length):
    @spec.weights(rank=2)
    def differences(input):
        return input[:, 2:] / 3 - input[::-1, :-2]

    x = np.random.default_rng(0).standard_normal((31, length)).astype("f")
    assert_conforms("differences", x, result=differences(x))
    with pytest.raises(AssertionError):
        assert_conforms("differences", x, result=differences(x) * np.float32(1 + 2**-18))


@pytest.mark.parametrize(
    ("kind", "function", "said"),
    [
        (spec.moves, lambda x: x + 1, "is no move"),
        (spec.moves, lambda x: np.sort(x), "is no move"),
        (spec.moves, lambda x: np.maximum(x, 0), "is no move"),
        (spec.weights, lambda x: x + 1, "is not linear"),
        (spec.weights, lambda x: np.abs(x), "is not linear"),
        (spec.weights, lambda x: np.clip(x, -50, 50), "is not linear"),
        (spec.weights, lambda x: x[x > 0.5], "depends on the values"),
        (spec.moves, lambda x: [x], "returns list"),
        (spec.moves, lambda x: x[9], r"raises IndexError.*\(line \d+\)"),
    ],
)
def test_a_definition_that_is_not_what_it_claims_is_refused(kind, function, said):
    function.__name__ = "suspect"
    kind(rank=1)(function)
    with pytest.raises(DefinitionError, match=said):
        evaluate("suspect", np.float32(range(8)))
