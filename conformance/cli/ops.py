"""`opconform ops` lists the ops, or prints their specification."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from opconform.conformance.core.names import ops_matching
from opconform.oracle import OPS, Op
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.parameters import REQUIRED, Parameter
from opconform.oracle.registry import group_of
from opconform.reports.verdict import Exit

_INTRODUCTION = """# The ops

Generated from the oracle by `opconform ops --markdown`.

The ops come in three *dialects*, each with its own specification: PyTorch's, ONNX's (`onnx_*`), and that of
TensorFlow and LiteRT (`tf_*`). Tensors are positional and parameters are keywords.

Each op whose name has neither prefix has a backward, named with `_backward`. It takes `grad_output`, any `indices`
that the forward takes or returns, `input_shape` and the forward's parameters. It is the transpose of the forward: each
gradient goes to the input elements that its output read, with the same weights. Where several operands have a
gradient, it takes the operands in place of `input_shape`. So does the backward of a [formula](formulas.md), which is
its derivative. A backward is defined for the floating and complex dtypes among the
forward's, under the forward's constraints and these:
"""


def main(arguments: Namespace) -> Exit:
    ops = ops_matching(arguments.names or ["*"])
    if arguments.equivalents:
        from opconform.conformance.tools.equivalents import equivalents

        print("[\n" + ",\n".join(map(json.dumps, equivalents())) + "\n]")
    elif arguments.markdown:
        print(specification())
    elif arguments.names:
        print("\n\n".join(_sections(op.forward_op for op in ops)))
    else:
        print("\n\n".join(f"{title}\n{_listing(group)}" for title, group in _groups(ops).items()))
    return Exit.CONFORMS


def specification() -> str:
    backward = {name: rule for op in OPS.values() for name, rule in op.constraints.items() if rule.misshapen}
    parts = [_INTRODUCTION + "".join(f"\n- {rule}: {each.text}" for rule, each in backward.items())]
    for title, group in _groups(op for op in OPS.values() if not op.is_backward).items():
        parts += [f"## {title}", *_sections(group)]
    return "\n\n".join(parts)


def _groups(ops: Iterable[Op], key: Callable[[Op], Any] = group_of) -> dict[Any, list[Op]]:
    groups: dict[Any, list[Op]] = {}
    for op in ops:
        groups.setdefault(key(op), []).append(op)
    return groups


def _listing(ops: Iterable[Op]) -> str:
    return "\n".join(f"  {op.name}({_arguments(op)}) -> {', '.join(op.results)}" for op in ops)


def _sections(ops: Iterable[Op]) -> Iterator[str]:
    for group in _groups(dict.fromkeys(ops), lambda op: op.definition.plan).values():
        first, last = group[0], group[-1]
        others = "".join(f"; for {op.name}, {_dtypes(op)}" for op in group if op.dtypes != first.dtypes)
        yield f"### {', '.join(op.name for op in group)}"
        yield f"`({_arguments(last)}) -> {', '.join(first.results)}`. Dtypes: {_dtypes(first)}{others}."
        yield last.specification


def _dtypes(op: Op) -> str:
    missing = [dtype.name for dtype in PLAIN if dtype not in op.dtypes]
    if 2 * len(missing) > len(PLAIN):
        return ", ".join(dtype.name for dtype in op.dtypes)
    quantized = ", ".join(dtype.name for dtype in op.dtypes if dtype.quantized)
    return (f"all but {', '.join(missing)}" if missing else "all") + (f", and {quantized}" if quantized else "")


def _arguments(op: Op) -> str:
    operands = (f"{each.name}=None" if each.optional else each.name for each in op.signature.operands)
    return ", ".join([*operands, *map(_with_default, op.parameters)])


def _with_default(parameter: Parameter) -> str:
    if parameter.default is REQUIRED:
        return parameter.name
    return f"{parameter.name}={None if callable(parameter.default) else parameter.default!r}"
