"""Faults of attention's mask, its scale and its heads."""

from collections.abc import Callable
from math import inf, log, nan

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import Predictor, defined_by
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.diagnose.formulas.changes import changing
from opconform.conformance.diagnose.formulas.counting import BLOCKS
from opconform.conformance.judge.balls.arithmetic import Balls
from opconform.oracle.formulas.nodes import Node, constant, less, operand, positions, rsqrt, sqrt, where
from opconform.oracle.ops.torch.attention import scaled_dot_product_attention


def _sizes(case: Case) -> tuple[int, int]:
    """Returns the numbers of queries and of keys."""
    return case.shape[-2], case.inputs["key"].shape[-2]


def _last_key(of: Callable[[Node, int, int], Node]) -> Predictor:
    """`of` gives the last key that each query sees, from the query's place and the two lengths."""
    return changing(last_key=lambda node, case: of(node, *_sizes(case)))


def _shifted_by(shift: Callable[[int, int], int]) -> Predictor:
    """Moves the last key that each query sees. Unlike an addition of a formula, that is exact."""

    def last_key(node: Node, queries: int, keys: int) -> Node:
        return Node("modelled", (node,), node.shape, lambda _, __, x: Balls.exact(x.mid + shift(queries, keys)))

    return _last_key(last_key)


def _to_end_of_block(block: int) -> Predictor:
    def last_key(node: Node, queries: int, keys: int) -> Node:
        return (
            positions(queries + block).take(0, [k - k % block + block - 1 for k in range(queries)]).reshape(node.shape)
        )

    return _last_key(last_key)


def _first_keys(logits: Node, case: Case) -> Node:
    queries, keys = _sizes(case)
    return where(less(positions(keys), queries), logits, -inf)


def _given_mask(change: Callable[[Node], Node | None], kind: str = "") -> Predictor:
    """Changes the additive mask of a call that has `attn_mask`, if that is of this kind of dtype."""

    def changed(mask: Node, case: Case) -> Node | None:
        given = case.inputs.get("attn_mask")
        return change(mask) if given and kind in ("", given.dtype.kind) else None

    return changing(mask=changed)


def _first_along(axis: int) -> Predictor:
    def first(mask: Node) -> Node | None:
        return mask.take(axis % len(mask.shape), [0] * mask.shape[axis]) if len(mask.shape) >= -axis else None

    return _given_mask(first)


def _finite_mask(value: float | None) -> Predictor:
    def changed(mask: Node, case: Case) -> Node:
        return where(less(-inf, mask), mask, value or case.dtype.lowest)

    return changing(mask=changed)


def _uniform_if_masked(p: Node, case: Case) -> Node:
    return where(less(-inf, p.args[0].max(p.setting)), p, constant(1) / _sizes(case)[1])


def _nan_if_any_masked(y: Node, case: Case) -> Node:
    return where(less((-y.args[0]).max(y.setting), inf), y, nan)


def _zeros_for_nan(p: Node, case: Case) -> Node:
    return where(less(p.args[0].max(p.setting), inf), p, 0)


def _scaled_by(of: Callable[[Node, Case], Node], unless_given: bool = True) -> Predictor:
    return changing(scale=lambda node, case: None if unless_given and case.params["scale"] else of(node, case))


def _scale_padded_to(block: int) -> Predictor:
    return _scaled_by(lambda _, case: rsqrt(case.shape[-1] + -case.shape[-1] % block))


def _heads_read(read: Callable[[int, int], int], *names: str) -> Predictor:
    """`read` gives the head of the key for one of the query, from that and the number of the key's."""

    def change(node: Node, case: Case) -> Node | None:
        if node.primitive == "operand":
            return None
        own = operand(node.name, case.inputs[node.name].shape)
        return own.take(len(own.shape) - 3, [read(h, own.shape[-3]) for h in range(node.shape[-3])])

    return changing(**dict.fromkeys(names, change))


def _of_keys_or_values(read: Callable[[int, int], int]) -> list[Predictor]:
    return [_heads_read(read, *names) for names in (("key", "value"), ("key",), ("value",))]


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(defined_by(scaled_dot_product_attention))
add("causal-sees-next", "the causal mask is shifted: query i also sees key i + 1", _shifted_by(lambda *_: 1))
add("causal-hides-own", "the causal mask is shifted: query i does not see key i", _shifted_by(lambda *_: -1))
add(
    "causal-from-the-end",
    "the causal mask is aligned to the last key, so query i sees keys up to i + S - L; it should see keys up to i",
    _shifted_by(lambda queries, keys: keys - queries),
)
add(
    "causal-by-blocks",
    "the causal mask is applied to whole blocks only, so a query sees to the end of its block",
    *map(_to_end_of_block, BLOCKS[:8]),
)
add(
    "causal-reversed",
    "the causal mask is transposed: query i sees the keys from i on",
    changing(less=lambda node, case: less(*node.args[::-1]) if node.args[0].name == "last_key" else None),
)
add("keys-counted-by-queries", "the loop over the keys ends at the number of queries", changing(logits=_first_keys))
add("mask-ignored", "`attn_mask` is ignored", _given_mask(lambda mask: constant(0)))
add(
    "mask-inverted",
    "a bool mask is inverted: it hides the keys where it is true",
    _given_mask(lambda mask: where(less(mask, 0), 0, -inf), "bool"),
)
add(
    "mask-added-as-number",
    "a bool mask is added to the scores as 0 or 1",
    _given_mask(lambda mask: less(-1, mask), "bool"),
)
add(
    "mask-only-hides",
    "a float mask only hides keys, and its finite values are not added",
    _given_mask(lambda mask: where(less(-inf, mask), 0, -inf), "float"),
)
add("mask-transposed", "the mask is read with its last two axes exchanged", _given_mask(lambda mask: mask.transposed))
for _axis, _what in ((-2, "query"), (-3, "head"), (-4, "sample")):
    add(f"mask-of-first-{_what}", f"every {_what} gets the mask of the first", _first_along(_axis))
add(
    "mask-scaled",
    "a float mask is added before the scores are scaled, and so is scaled too",
    changing(mask=lambda mask, case: mask * (case.params["scale"] or case.shape[-1] ** -0.5)),
)
add(
    "mask-in-base-2",
    "the scores are scaled by log2(e) for `exp2`, and a float mask is not",
    _given_mask(lambda mask: mask * log(2), "float"),
)
add(
    "masked-row-gives-nan",
    "a row whose keys are all masked gives NaN, and not zeros",
    changing(p=lambda p, case: p.args[0].softmax(p.setting)),
)
add(
    "masked-row-gives-mean",
    "a row whose keys are all masked gives the mean of the values, and not zeros",
    changing(p=_uniform_if_masked),
)
add(
    "mask-is-finite",
    "a key is masked by adding a large finite number, and not -inf",
    *map(_finite_mask, (-1e4, -5e4, -1e5, -1e6, -1e9, -1e30, None)),
)
add("scale-zero", "the default scale is 0, so every key counts alike", _scaled_by(lambda *_: constant(0)))
add("scale-left-out", "the scores are not scaled", _scaled_by(lambda *_: constant(1), unless_given=False))
add(
    "scale-ignored",
    "a given `scale` is ignored, and 1 / sqrt(E) is used",
    _scaled_by(lambda _, case: rsqrt(case.shape[-1]), unless_given=False),
)
add(
    "scale-twice",
    "the scale is applied twice, or is 1 / E",
    *(_scaled_by(lambda node, _: node * node, each) for each in (True, False)),
)
add(
    "scale-inverted",
    "the scores are divided by the scale",
    *(_scaled_by(lambda node, _: 1 / node, each) for each in (True, False)),
)
add(
    "scale-rooted",
    "the square root of the scale is applied",
    _scaled_by(lambda node, _: sqrt(node), unless_given=False),
)
add(
    "scale-of-values",
    "the default scale goes by the size of a value, and not of a key",
    _scaled_by(lambda _, case: rsqrt(case.inputs["value"].shape[-1])),
)
add(
    "scale-of-padded-size",
    "the default scale goes by the head's size once that has been padded",
    _scaled_by(lambda _, case: rsqrt(1 << max(case.shape[-1] - 1, 0).bit_length())),
    *map(_scale_padded_to, BLOCKS[1:6]),
)
add(
    "heads-by-remainder",
    "query head h reads key head h % heads; it should read h // group",
    *_of_keys_or_values(lambda h, heads: h % heads),
)
add("heads-all-first", "every query head reads the first key head", *_of_keys_or_values(lambda h, heads: 0))
add(
    "nan-row-gives-zeros",
    "a row whose scores hold NaN or +inf is taken to be masked, and gives zeros",
    changing(p=_zeros_for_nan),
    per_element=True,
)
FAULT_MODELS.add(
    "masked-logit-gives-nan",
    "a row with some logits of -inf gives NaN, as when the maximum of a block, being -inf, is subtracted from them",
    changing(p=_nan_if_any_masked, y=_nan_if_any_masked),
    applies=lambda op: op.is_formula,
    per_element=True,
)
