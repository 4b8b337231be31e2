"""Makes mutants of the kernels, each by one edit of the syntax tree."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from types import ModuleType
from typing import NamedTuple

from opconform.conformance.generate.draw import Seeded
from opconform.conformance.tools.score.mutants import kernels

_SOURCE = inspect.getsource(kernels)
_FUNCTIONS = {each.name: each for each in ast.parse(_SOURCE).body if isinstance(each, ast.FunctionDef)}
KERNELS = [name for name in _FUNCTIONS if not name.startswith("_")]

_OTHER_OPERATOR = {ast.Add: "-", ast.Sub: "+", ast.Mult: "+", ast.Div: "//", ast.FloorDiv: "%", ast.Mod: "//"}
_OTHER_COMPARISON = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.NotEq: ast.Eq}
_OTHER_ROUNDINGS = {"floor": ("ceil", "round"), "ceil": ("floor", "round")}


class Mutant(NamedTuple):
    op: str
    kind: str
    line_number: int
    line: str  # as edited

    def module(self) -> ModuleType:
        lines = _SOURCE.splitlines()
        lines[self.line_number - 1] = self.line
        module = ModuleType("mutant")
        exec("\n".join(lines), vars(module))
        return module


def random_mutants(seed: int) -> Iterator[Mutant]:
    """Yields every mutant once. Each draw is of a kernel, then of a kind of edit, and then of the place."""
    draw = Seeded(f"mutants/{seed}")
    left = {op: [draw.shuffled(each) for each in _mutants_by_kind(op).values()] for op in KERNELS}
    while ops := [op for op in KERNELS if any(left[op])]:
        yield draw.choice([each for each in left[draw.choice(ops)] if each]).pop()


@cache
def _mutants_by_kind(op: str) -> dict[str, list[Mutant]]:
    helpers = {name for name in _names_in(_FUNCTIONS[op]) if name in _FUNCTIONS}
    lines, mutants = _SOURCE.splitlines(), defaultdict(list)
    for name in (op, *sorted(helpers)):
        function = _FUNCTIONS[name]
        groups = _variables_bound_together(function)
        for node in (node for statement in function.body for node in ast.walk(statement)):
            if isinstance(node, ast.expr | ast.AugAssign):
                line = lines[node.lineno - 1]
                for kind, text in _replacements(node, groups):
                    edited = line[: node.col_offset] + text + line[node.end_col_offset :]
                    mutants[kind].append(Mutant(op, kind, node.lineno, edited))
    return mutants


def _names_in(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


def _variables_bound_together(function: ast.FunctionDef) -> list[list[str]]:
    """Returns the groups of variables that are easy to mix up: the positional arguments, and each tuple of targets."""
    tuples = [each for each in ast.walk(function) if isinstance(each, ast.Tuple) and isinstance(each.ctx, ast.Store)]
    return [[each.arg for each in function.args.args], *map(_names_in, tuples)]


def _replacements(node: ast.AST, groups: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Yields each kind of edit that suits a node, with the text that replaces the node."""
    match node:
        case ast.BinOp(left, operator, right):
            a, b = ast.unparse(left), ast.unparse(right)
            yield "operator", f"(({a}) {_OTHER_OPERATOR[type(operator)]} ({b}))"
            yield "operator", f"({a})"
            if isinstance(operator, ast.FloorDiv):
                yield "rounding", f"ceil(({a}) / ({b}))"
        case ast.AugAssign(target, _, value):
            yield "operator", f"{ast.unparse(target)} = {ast.unparse(value)}"
        case ast.Compare(left, operators, operands):
            for k, comparison in enumerate(operators):
                if other := _OTHER_COMPARISON.get(type(comparison)):
                    changed = [*operators[:k], other(), *operators[k + 1 :]]
                    yield "operator", ast.unparse(ast.Compare(left, changed, operands))
        case ast.Constant(int(number) | float(number)):
            step = 1 if isinstance(number, int) else 0.5
            yield from (("constant", f"({number + each})") for each in (-step, step))
        case ast.Call(ast.Name("range"), bounds):
            start, stop = ["0", *map(ast.unparse, bounds)][-2:]
            for edited in (f"{start} + 1, {stop}", f"{start}, {stop} - 1", f"{start}, {stop} + 1"):
                yield "loop bound", f"range({edited})"
        case ast.Name("min" | "max" as name):
            yield "operator", "max" if name == "min" else "min"
        case ast.Name(name, ast.Load()):
            yield from (("rounding", each) for each in _OTHER_ROUNDINGS.get(name, ()))
            others = {each for group in groups if name in group for each in group} - {name}
            yield from (("variable", each) for each in sorted(others))
