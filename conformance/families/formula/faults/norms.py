"""Faults of the norms, and of the divisors of reductions."""

from collections.abc import Callable

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import fact
from opconform.conformance.diagnose.fault_models.model import Predictor, defined_by
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.diagnose.formulas.changes import changing, results_of
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.formulas import Evaluation
from opconform.oracle import Op
from opconform.oracle.formulas.nodes import Node, constant, rewritten, sqrt, square
from opconform.oracle.ops.torch.norm import group_norm, rms_norm
from opconform.oracle.ops.torch.reduction import reduce_mean, reduce_var

Change = Callable[[Node, Case], Node | None]


def _eps_outside(rstd: Node, case: Case) -> Node:
    spread, eps = rstd.args[0].args
    return 1 / (sqrt(spread) + eps)


def _row(case: Case) -> int:
    return int(fact(case, "row_length"))


def _over_n_minus_one(spread: Node, case: Case) -> Node:
    return spread * _row(case) / (_row(case) - 1)


def _centered_square(mean_square: Node, case: Case) -> Node:
    x, axes = mean_square.args[0].args[0], mean_square.setting
    return x.squared_deviations(axes) / x.count(axes)


def _centered_xhat(xhat: Node, case: Case) -> Node | None:
    x, rstd = xhat.args
    return (x - x.mean(tuple(range(len(x.shape)))[-len(case.params["normalized_shape"]) :])) * rstd


def _bias_first(step: Node, case: Case) -> Node | None:
    scaled, bias = step.args
    return (scaled.args[0] + bias) * scaled.args[1] if scaled.name == "scaled" and len(scaled.args) == 2 else None


def _channel_read(read: Callable[[int, int], int]) -> Change:
    """`read` gives the element of a weight for a channel, from that and the size of a group."""

    def change(vector: Node, case: Case) -> Node:
        channels = case.shape[1]
        return vector.take(0, [read(c, channels // case.params["num_groups"]) for c in range(channels)])

    return change


def _interleaved_groups(case: Case) -> ExpectedResults | None:
    """Sorts the channels by their group before the formula, and back after it."""
    channels, groups = case.shape[1], case.params["num_groups"]
    order = sorted(range(channels), key=lambda c: c % groups)
    back = sorted(range(channels), key=order.__getitem__)

    def moved(node: Node, picked: list[int]) -> Node:
        return node.take(min(len(node.shape) - 1, 1), picked)

    right = results_of(case)
    nodes = rewritten(list(right.values()), lambda node: moved(node, order) if node.primitive == "operand" else None)
    changed = {name: moved(node, back) for name, node in zip(right, nodes, strict=True)}
    return Evaluation(changed, case.inputs, case.dtype).answers()


def _variance_over(divisor: Callable[[int, float], float]) -> Predictor:
    """`divisor` is of the count and the correction. The `where` is that which gives NaN for too few elements."""

    def factor(node: Node, case: Case) -> Node:
        return 1 / constant(divisor(_row(case), case.params["correction"]))

    return changing(factor=factor, where=lambda node, _: node.args[1])


def _divided_by_one_axis(pick: Callable[[tuple[int, ...]], int]) -> Predictor:
    def size(case: Case) -> int:
        return case.shape[pick(tuple(sorted(axis % len(case.shape) for axis in case.params["dim"])))]

    def predict(case: Case) -> ExpectedResults | None:
        if not case.shape or not case.params["dim"]:
            return None
        return changing(mean=lambda node, _: node * _row(case) / size(case), n=lambda *_: constant(size(case)))(case)

    return predict


def _is_formula(op: Op) -> bool:
    return op.is_formula


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(_is_formula)
add("eps-outside-root", "`eps` is added to the square root, and not to the variance", changing(rstd=_eps_outside))
add("eps-ignored", "`eps` is left out", changing(eps=lambda node, case: constant(0)))
add(
    "eps-of-the-dtype",
    "`eps` is the machine epsilon of {dtype}",
    changing(eps=lambda _, case: constant(2.0 ** (1 - case.dtype.precision))),
)
add(
    "eps-added-to-sum",
    "`eps` is added to the sum of squares, before that is divided",
    changing(eps=lambda node, case: node / _row(case)),
)
add("eps-squared", "`eps` is squared", changing(eps=lambda node, case: square(node)))
add(
    "variance-over-n-minus-1",
    "the sum of squares is divided by n - 1, and not by n",
    changing(variance=_over_n_minus_one, mean_square=_over_n_minus_one),
)
add("weight-ignored", "the weight is ignored", changing(weight=lambda node, case: constant(1)))
add("weight-plus-one", "it multiplies by 1 + weight", changing(weight=lambda node, case: 1 + node))
add("bias-ignored", "the bias is not added", changing(bias=lambda node, case: constant(0)))
add("bias-before-weight", "the bias is added before the weight is applied", changing(add=_bias_first))
add(
    "mean-not-subtracted",
    "the mean is not subtracted at all, as in an RMS norm",
    changing(
        mean=lambda node, case: constant(0) if node.name else None,
        squared_deviations=lambda node, case: square(node.args[0]).sum(node.setting),
    ),
)
add = FAULT_MODELS.adder(defined_by(rms_norm))
add(
    "mean-subtracted",
    "the mean is subtracted, as in a layer norm",
    changing(mean_square=_centered_square, xhat=_centered_xhat),
)
add(
    "variance-for-mean-square",
    "it divides by the standard deviation, and not by the root mean square",
    changing(mean_square=_centered_square),
)
add = FAULT_MODELS.adder(defined_by(group_norm))
add(
    "groups-interleaved",
    "channel c is in group c % num_groups, where adjacent channels should be together",
    _interleaved_groups,
)
for _id, _words, _read in (
    ("affine-by-group", "the group's number", lambda c, size: c // size),
    ("affine-within-group", "the channel's place within its group", lambda c, size: c % size),
    ("affine-of-first-channel", "the group's first channel", lambda c, size: c - c % size),
):
    _variants = [
        changing(**dict.fromkeys(names, _channel_read(_read))) for names in (("weight", "bias"), ("weight",), ("bias",))
    ]
    add(_id, f"the weight or the bias is indexed by {_words}, and not by the channel", *_variants)
add = FAULT_MODELS.adder(defined_by(reduce_var))
add("correction-ignored", "it divides by n, whatever the correction", _variance_over(lambda n, _: n))
add("correction-always-1", "it divides by n - 1, whatever the correction", _variance_over(lambda n, _: n - 1))
add(
    "divisor-at-least-1",
    "it divides by at least 1, so too few elements give a number, and not NaN or an infinity",
    _variance_over(lambda n, correction: max(n - correction, 1)),
)
add = FAULT_MODELS.adder(defined_by(reduce_mean))
add(
    "mean-over-one-axis",
    "it divides by the size of only one of the axes that it reduces",
    *map(_divided_by_one_axis, (min, max)),
)
