"""Faults of a formula's arithmetic: overflows, approximations, and precisions that are too narrow."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import inf
from math import log as logarithm

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import Predictor
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.diagnose.formulas.changes import (
    assuming,
    changing,
    even_by_zero,
    overflowing_exp,
    results_of,
    rounded,
    with_changes,
)
from opconform.conformance.diagnose.formulas.counting import BLOCKS, SOFTMAXES, with_share
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import DType
from opconform.oracle.formulas.nodes import Node, exp, in_order, less, log, maximum, sigmoid, square, where
from opconform.oracle.precision import STORAGE, accumulator_for

Change = Callable[[Node, Case], Node | None]


def _each_softmax(change: Change) -> Predictor:
    return changing(**dict.fromkeys(SOFTMAXES, change))


def _shifted_by(shift: Callable[[Node, Node], Node | float], is_guarded: bool = False) -> Predictor:
    """`shift` gives what is subtracted before the exponentials, from the softmax and its logits.

    A kernel that `is_guarded` gives zeros where the sum is 0.
    """

    def change(y: Node, case: Case) -> Node:
        logits = y.args[0] - shift(y, y.args[0])
        terms = overflowing_exp(logits)
        total = terms.sum(y.setting)
        if y.primitive == "log_softmax":
            return logits - even_by_zero(log(total))
        shares = even_by_zero(terms / total)
        if is_guarded:
            shares = where(less(0, total), shares, 0)
        return where(less(-inf, y.args[0].max(y.setting)), shares, y)

    return _each_softmax(change)


def _with_floor(*floors: float) -> Iterator[Predictor]:
    for floor, is_guarded in product(floors, (False, True)):
        yield _shifted_by(partial(_maximum_from, floor), is_guarded)


def _maximum_from(floor: float, y: Node, x: Node) -> Node:
    return maximum(x.max(y.setting), floor)


def _maximum_of(block: int, whole_blocks: bool = False) -> Predictor:
    """Only a row's first block is searched, or all but its tail."""

    def maximum_of_part(y: Node, x: Node) -> Node:
        n = x.count(y.setting)
        return x.take(y.setting[0], range(n - n % block if whole_blocks else min(n, block)) or [0]).max(y.setting)

    return _shifted_by(maximum_of_part)


def _log_of_softmax(y: Node, case: Case) -> Node:
    """A share that is subnormal has lost digits too."""
    shares = rounded(overflowing_exp(y), accumulator_for(case.dtype))
    return even_by_zero(log(shares))


def _sum_plus(eps: float) -> Predictor:
    def change(y: Node, case: Case) -> Node:
        total = exp(y.args[0] - y.args[0].max(y.setting)).sum(y.setting)
        return with_share(y, total / (total + eps))

    return _each_softmax(change)


def _terms_rounded(terms_too: bool, total_too: bool) -> Predictor:
    def change(y: Node, case: Case) -> Node:
        shifted = y.args[0] - y.args[0].max(y.setting)
        terms = exp(shifted)
        total = (rounded(terms, case.dtype) if total_too and terms_too else terms).sum(y.setting)
        total = total if terms_too else rounded(total, case.dtype)
        if y.primitive == "log_softmax":
            return shifted - log(total)
        return (rounded(terms, case.dtype) if terms_too else terms) / total

    return _each_softmax(change)


def _squares_rounded(node: Node, case: Case) -> Node:
    x = node.args[0]
    return rounded(square(x - x.mean(node.setting)), case.dtype).sum(node.setting)


def _tanh_overflowing(node: Node, case: Case) -> Node:
    power = overflowing_exp(2 * node.args[0])
    return (power - 1) / (power + 1)


def _sigmoid_overflowing(node: Node, case: Case) -> Node:
    power = overflowing_exp(node.args[0])
    return power / (power + 1)


def _other_gelu(asked: str) -> Predictor:
    change = changing(either=lambda node, case: node.args[1] if node.setting == ("gelu", "either") else None)
    return lambda case: change(case) if case.params.get("approximate", asked) == asked else None


def _by_sigmoid(node: Node, case: Case) -> Node:
    """Serves for a GELU's gate and for its slope. The last square or `erf` in either is of the GELU's input."""
    inner = next(each for each in reversed(in_order([node])) if each.primitive in ("square", "erf"))
    x = inner.args[0] if inner.primitive == "square" else inner.args[0].args[0]
    gate = sigmoid(1.702 * x)
    return gate if node.name == "gate" else 1.702 * gate * (1 - gate)


def _truncated(case: Case) -> ExpectedResults | None:
    return with_changes(
        case, dict.fromkeys(results_of(case).values(), partial(rounded, dtype=case.dtype, whole=np.trunc))
    )


def _if(holds: Callable[[DType], bool], predict: Predictor) -> Predictor:
    return lambda case: predict(case) if holds(case.dtype) else None


def _in_half(predict: Predictor) -> Predictor:
    return _if(lambda dtype: dtype.size == 2, predict)


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(lambda op: op.is_formula)
add(
    "maximum-not-subtracted",
    "the row's maximum is not subtracted, so the exponentials overflow or underflow",
    *(_shifted_by(lambda y, x: 0, is_guarded) for is_guarded in (False, True)),
    declaration={"softmax": "unshifted"},
)
add("maximum-starts-at-zero", "the row's maximum starts at 0, so very negative logits all underflow", *_with_floor(0))
add(
    "maximum-has-a-floor",
    "the row's maximum starts at a finite number, and not at -inf, so logits far below that all underflow",
    *_with_floor(-1e3, -1e4, -5e4, -65504, -1e6, -1e9, -1e10, -1e20, -1e30),
)
add(
    "maximum-of-a-part",
    "the maximum is taken over only a part of the row, so a larger logit elsewhere overflows",
    *map(_maximum_of, (1, *BLOCKS)),
    *(_maximum_of(block, whole_blocks=True) for block in BLOCKS),
)
add(
    "log-of-softmax",
    "it takes the logarithm of the softmax, which has underflowed",
    changing(log_softmax=_log_of_softmax),
)
add(
    "softmax-in-base-2",
    "`exp2` is used without scaling by log2(e)",
    _each_softmax(lambda y, _: y.with_args(y.args[0] * logarithm(2))),
)
add(
    "sum-plus-epsilon",
    "a small number is added to the sum of the exponentials",
    *map(_sum_plus, (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-12)),
)
add(
    "tanh-overflows",
    "tanh is found as (exp(2x) - 1) / (exp(2x) + 1), which is NaN for a large x",
    changing(tanh=_tanh_overflowing),
)
add(
    "sigmoid-overflows",
    "the sigmoid is found as exp(x) / (exp(x) + 1), which is NaN for a large x",
    changing(sigmoid=_sigmoid_overflowing),
)
for _id, _asked, _words in (
    ("gelu-by-tanh", "none", "the tanh approximation, and not the exact one"),
    ("gelu-by-erf", "tanh", "the exact one, and not the tanh approximation"),
):
    add(_id, f"the GELU is {_words}", _other_gelu(_asked), declaration={"gelu": "either"}, wholesale=True)
add(
    "gelu-by-sigmoid",
    "the GELU is the approximation x * sigmoid(1.702 * x)",
    changing(gate=_by_sigmoid, slope=_by_sigmoid),
)
add(
    "store-truncates",
    "each result is truncated to {dtype}, not rounded",
    _in_half(_truncated),
    declaration={"store": "truncate"},
    entire=True,
)
add = FAULT_MODELS.adder(lambda op: op.is_formula, declaration={"intermediates": STORAGE})
add(
    "exponentials-in-storage",
    "the exponentials are rounded to {dtype}",
    *(_in_half(_terms_rounded(True, each)) for each in (False, True)),
)
add(
    "softmax-sum-in-storage",
    "the sum of the exponentials is rounded to {dtype}",
    _in_half(_terms_rounded(False, False)),
)
add("squares-in-storage", "the squares are rounded to {dtype}", _in_half(changing(squared_deviations=_squares_rounded)))

# These only bound the errors. The narrowest bound that holds them is named.
_BOUNDS: dict[str, tuple[str, dict[str, str]]] = {
    "subnormal-values-flushed": ("flushing subnormals to zero", {"subnormals": "flush"}),
    "one-pass-variance": ("a variance in one pass, as mean(x * x) - mean(x) ** 2,", {"variance": "one-pass"}),
    "steps-in-float32": ("arithmetic in float32", {"accumulate": "float32"}),
    "factors-in-tf32": ("rounding the factors of products to TF32", {"operands": "tf32"}),
    "steps-in-storage": ("rounding each step to {dtype}", {"intermediates": STORAGE}),
    "additions-in-storage": ("keeping sums in {dtype}", {"accumulate": STORAGE}),
    "one-pass-in-storage": (
        "a variance in one pass, and sums in {dtype},",
        {"variance": "one-pass", "accumulate": STORAGE},
    ),
}
for _id, (_words, _declared) in _BOUNDS.items():
    add(
        _id,
        f"the errors are no larger than {_words} would make",
        assuming(**_declared),
        declaration=_declared,
        vague=True,
    )
