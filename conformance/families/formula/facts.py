"""Facts about the rows of a formula, which no one dimension gives."""

from math import prod

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import Fact
from opconform.oracle.formulas.nodes import Node, in_order
from opconform.oracle.formulas.plan import Formula

ALONG_ROWS = ("sum", "mean", "squared_deviations", "cumsum", "softmax", "masked_softmax", "log_softmax")


def first_reduction(case: Case) -> Node | None:
    if case.violation or not isinstance(case.base, Formula):
        return None
    return next((node for node in in_order([case.base.result]) if node.primitive in ALONG_ROWS), None)


def _row_length(case: Case) -> int | None:
    return node.args[0].count(node.setting) if (node := first_reduction(case)) else None


def _row_count(case: Case) -> int | None:
    node = first_reduction(case)
    return prod(n for axis, n in enumerate(node.args[0].shape) if axis not in node.setting) if node else None


def _is_row_innermost(case: Case) -> bool | None:
    node = first_reduction(case)
    return node.setting == tuple(range(len(node.shape)))[-len(node.setting) :] if node else None


def _heads_per_key(case: Case) -> int | None:
    key = case.inputs.get("key")
    return case.shape[-3] // max(key.shape[-3], 1) if key and min(len(key.shape), len(case.shape)) > 2 else None


FACTS = {
    "row_length": Fact(_row_length, int, "the length of a row"),
    "row_count": Fact(_row_count, int, "the number of rows"),
    "row_innermost": Fact(_is_row_innermost, bool, "rows along the last axes", "rows not along the last axes"),
    "heads_per_key": Fact(_heads_per_key, int, "the query heads for each key head"),
}
