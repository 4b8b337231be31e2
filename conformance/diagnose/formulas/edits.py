"""Fault models that are not listed: each is one edit of a case's own formula, and its id is the edit's text.

An id reads `KIND DETAIL in STEP`, such as `tail-left-out 32 in mean(input)` or `constant 0.1 in eps`. An edit of
several steps joins them with ` & `. Users store these ids, so the formulas of `layers.py` keep their names and form.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf
from typing import NamedTuple

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.formulas.changes import Change, nodes_of, rounded, with_changes
from opconform.conformance.diagnose.formulas.counting import MISCOUNTS, SOFTMAXES, row_axes, row_length
from opconform.conformance.diagnose.formulas.slips import slips_of
from opconform.conformance.diagnose.formulas.text import SILENT, expression, mention
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import DTYPES
from opconform.oracle.formulas.nodes import Axes, Node, constant, in_order, maximum
from opconform.oracle.precision import STORAGE

_ID = re.compile(r"([a-z-]+) (.+?) in (.+)")
_NO_STEPS = (*SILENT, "permute", "take", "positions", "operand", "less", "where")
_ALONG_AXES = ("sum", "mean", "squared_deviations", "max", "cumsum", "softmax", "log_softmax", "masked_softmax")
_OTHER_AXES: dict[str, Callable[[Axes, int], Axes]] = {
    "the last axis": lambda own, rank: (rank - 1,),
    "the first axis": lambda own, rank: (0,),
    "the axis before": lambda own, rank: ((own[0] - 1) % rank,),
    "the axis after": lambda own, rank: ((own[-1] + 1) % rank,),
    "only the last of its axes": lambda own, rank: own[-1:],
    "only the first of its axes": lambda own, rank: own[:1],
    "its axis and all later ones": lambda own, rank: tuple(range(own[0], rank)),
    "every axis but the first": lambda own, rank: tuple(range(1, rank)),
    "its axes and the first one": lambda own, rank: tuple(sorted({0, *own})),
    "every axis": lambda own, rank: tuple(range(rank)),
}
_SENTENCES = {
    "computed-as": "{steps} is computed as `{detail}`",
    "constant": "{steps} is taken to be {detail}",
    "along": "{steps} is taken along {detail}",
    "rounded-to": "{steps} is rounded to {detail}",
    "clamped": "the argument of {steps} is held between -{detail} and {detail}",
    "clamped-above": "the argument of {steps} is held to at most {detail}",
    "clamped-below": "the argument of {steps} is held to at least -{detail}",
}
_CLAMPS = {
    "clamped": (1, 1),
    "clamped-above": (inf, 1),
    "clamped-below": (1, inf),
}  # each end, as a multiple of a limit
_SATURATING = ("exp", "erf", "tanh", "sigmoid", *SOFTMAXES)
_LIMITS = (1, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9, 10, 12, 15, 16, 20, 30, 40, 50, 60, 64, 80, 87, 88, 100, 1000, 10_000)


class Edit(NamedTuple):
    kind: str
    detail: str
    steps: tuple[str, ...]

    @property
    def id(self) -> str:
        return f"{self.kind} {self.detail} in {' & '.join(self.steps)}"

    def model(self, like: Case | None = None) -> FaultModel:
        """Returns the edit as a fault model. Given a case, its sentence says what each name stands for."""
        steps = " and ".join(f"`{each}`" for each in self.steps)
        template = MISCOUNTS[self.kind].sentence if self.kind in MISCOUNTS else _SENTENCES[self.kind]
        sentence = template.format(steps=steps, block=self.detail, detail=self.detail.replace(STORAGE, "{dtype}"))
        sentence += _glossary(like, " ".join([*self.steps, self.detail])) if like else ""
        declaration = {"intermediates": self.detail} if self.kind == "rounded-to" else {}
        return FaultModel(self.id, sentence, [self.predict], lambda op: op.is_formula, declaration=declaration)

    def predict(self, case: Case) -> ExpectedResults | None:
        steps = [node for node in steps_of(case) if expression(node) in self.steps]
        return with_changes(case, {node: self._change(case, node) for node in steps})

    def _change(self, case: Case, node: Node) -> Change:
        match self.kind:
            case "computed-as":
                found = (each for each in _slips(case, node) if mention(each) == self.detail)
                return lambda _: next(found, None)
            case "constant":
                return lambda _: constant(float(self.detail))
            case "along":
                return partial(_along, _OTHER_AXES[self.detail])
            case "rounded-to":
                return partial(rounded, dtype=case.dtype if self.detail == STORAGE else DTYPES[self.detail])
        if self.kind in _CLAMPS:
            return partial(_clamped, _CLAMPS[self.kind], float(self.detail))
        return lambda each: MISCOUNTS[self.kind].change(each, int(self.detail))


def parse_edit(text: str) -> Edit | None:
    """Returns the edit that has this id, if one can."""
    match = _ID.fullmatch(text)
    if match is None:
        return None
    kind, detail, steps = match.groups()
    details = {"computed-as": r"[^{}]+", "constant": r"-?\d+\.?\d*(e[-+]\d+)?", "along": "|".join(_OTHER_AXES)}
    details |= {"rounded-to": "storage|b?float16|float32"} | dict.fromkeys(MISCOUNTS, r"[1-9]\d{0,6}")
    details |= dict.fromkeys(_CLAMPS, r"\d+\.?\d*")
    is_valid = kind in details and re.fullmatch(details[kind], detail) and not {*steps} & {*"{}"}
    return Edit(kind, detail, tuple(steps.split(" & "))) if is_valid else None


def steps_of(case: Case) -> list[Node]:
    return [node for node in nodes_of(case) if node.primitive not in _NO_STEPS]


def logic_edits(case: Case) -> Iterator[Edit]:
    """Yields the edits that change what a case's formula means, the plainest first."""
    steps = [node for node in steps_of(case) if node.args]
    slips = [(mention(each), expression(node)) for node in steps for each in _slips(case, node)]
    for new, old in sorted(slips, key=lambda slip: slip[0] not in slip[1]):  # what is only left out comes first
        if new != old:
            yield Edit("computed-as", new, (old,))
    for group in _groups([node for node in steps if node.primitive in _ALONG_AXES]):
        yield from (Edit("along", words, _texts(group)) for words in _OTHER_AXES)
    for kind, miscount in MISCOUNTS.items():
        for group in _groups([node for node in steps if node.primitive in miscount.primitives]):
            yield from (Edit(kind, str(block), _texts(group)) for block in miscount.blocks)


def clamping_edits(case: Case) -> Iterator[Edit]:
    """Yields the edits that hold a function's argument within a limit, as kernels do against an overflow."""
    for node in (node for node in steps_of(case) if node.primitive in _SATURATING):
        for kind, limit in product(_CLAMPS, _LIMITS):
            yield Edit(kind, f"{limit:g}", (expression(node),))


def rounding_edits(case: Case) -> Iterator[Edit]:
    """Yields the edits that round one step, or both of a norm's statistics, to a narrower dtype."""
    steps = steps_of(case)
    statistics = [node for node in steps if node.name in ("mean", "rstd")]
    formats = [STORAGE] if case.dtype.size == 2 else ["float32"] if case.dtype.size == 8 else []
    for detail in [*formats, *(each for each in ("float16", "bfloat16") if each != case.dtype.name)]:
        yield from (
            Edit("rounded-to", detail, _texts(group)) for group in [*([each] for each in steps), statistics] if group
        )


def _slips(case: Case, node: Node) -> Iterator[Node]:
    nodes = nodes_of(case)
    named = [each for each in nodes if each.name and node not in in_order([each]) and each.primitive != "constant"]
    named = [each for each in named if each.name != "mask"]  # it is mostly 0 or -inf, so it would stand for those
    return slips_of(replace(node, name=""), named)


def _groups(reductions: Sequence[Node]) -> Iterator[Sequence[Node]]:
    """Yields the reductions that one loop of a kernel may serve: all along the same axes, two in a row, or one."""
    for row in dict.fromkeys(map(_row, reductions)):
        alike = [each for each in reductions if _row(each) == row]
        if len(alike) > 2:
            yield alike
        yield from (alike[k : k + 2] for k in range(len(alike) - 1))
    yield from ([each] for each in reductions)


def _row(node: Node) -> tuple[Axes, int]:
    return row_axes(node), row_length(node)


def _texts(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(expression, nodes)))


def _along(choose: Callable[[Axes, int], Axes], node: Node) -> Node | None:
    """A norm's variance is then a mean of other elements, so its sum is scaled to suit the old divisor."""
    x = node.args[0]
    axes = choose(node.setting, len(x.shape)) if node.setting else ()
    if not axes or axes == node.setting or (node.primitive == "cumsum" and len(axes) > 1):
        return None
    other: Node = getattr(x, node.primitive)(axes[0] if node.primitive == "cumsum" else axes)
    return other * (constant(row_length(node)) / x.count(axes)) if node.primitive == "squared_deviations" else other


def _clamped(ends: tuple[float, float], limit: float, node: Node) -> Node:
    below, above = (end * limit for end in ends)
    return node.with_args(-maximum(-maximum(node.args[0], -below), -above))


def _glossary(case: Case, text: str) -> str:
    words = set(re.findall(r"\w+(?![\w(])", text)) - set(case.op.tensors)
    meanings = {node.name: expression(node) for node in nodes_of(case) if node.name in words and node.args}
    listed = ", ".join(f"{name} = {meaning}" for name, meaning in meanings.items() if meaning != name)
    return f". Here {listed}" if listed else ""
