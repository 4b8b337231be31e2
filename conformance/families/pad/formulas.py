"""The pads, as the formulas of a plain kernel."""

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.oracle.axes import Margins
from opconform.oracle.ops.torch.edge_pad import circular_pad, reflection_pad, replication_pad

_WHOLE = """
    out = before + in + after
    x = o - before  # output o lies at the input position
    {mode}
    i = {source}
"""
_CROPPED_FIRST = """
    out = before + in + after
    crop = max(-before, 0)  # the leading crop is
    left = in - crop - max(-after, 0)  # what the crops leave is
    x = o - max(before, 0)  # within what the crops leave, output o lies at
    {mode}
    i = crop + {source}
"""
# Each with the step that gives the source, and for an axis of the size n.
_MODES = {
    "constant": ("x", "inside = x >= 0 and x < in = o >= before and o < before + in  # the input is copied where"),
    "edge": (
        "clamped",
        """clamped = min(max(x, 0), {n} - 1) = max(min(x, {n} - 1), 0)  # the edge is repeated by reading
            = 0 if x < 0 else {n} - 1 if x >= {n} else x = 0 if x < 0 else x if x < {n} else {n} - 1""",
    ),
    "reflect": (
        "reflected",
        """folded = abs(x) = -x if x < 0 else x  # the start is reflected by reading
        reflected = folded if folded < {n} else 2 * ({n} - 1) - folded  # the end is reflected by reading
            = 2 * {n} - 2 - folded if folded > {n} - 1 else folded = min(folded, 2 * ({n} - 1) - folded)
            = -x if x < 0 else 2 * ({n} - 1) - x if x >= {n} else x""",
    ),
    "symmetric": ("mirrored", "mirrored = -x - 1 if x < 0 else 2 * in - 1 - x if x >= in else x  # the mirror reads"),
    "wrap": ("wrapped", "wrapped = x % left  # the axis wraps round by reading"),
}
_OF_PYTORCH = {replication_pad.plan: "edge", reflection_pad.plan: "reflect", circular_pad.plan: "wrap"}


def recipes(case: Case) -> list[Recipe]:
    op, params, rank = case.op, case.params, len(case.shape)
    mode = _OF_PYTORCH.get(op.definition.plan) or params.get("mode", "constant").lower()
    axes = sorted(axis % rank for axis in params.get("axes") or range(rank))
    if op.dialect == "torch":
        axes = axes[rank - len(by_role(case, "pad")) // 2 :]
    margins = [case.base.axes[k].form or Margins(0, 0) for k in axes]
    given = {"before": [each.before for each in margins], "after": [each.after for each in margins]}
    crops_first = mode == "wrap" or (op.dialect == "onnx" and mode != "constant")
    source, lines = _MODES[mode]
    lines = lines.format(n="left" if crops_first else "in")
    return [Recipe.of(case, (_CROPPED_FIRST if crops_first else _WHOLE).format(mode=lines, source=source), axes, given)]
