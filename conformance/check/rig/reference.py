"""The reference's file, which can be run again with other sizes."""

import ast
import logging
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

from opconform.conformance.check.trials import Operand, Problem, Refused, Sizes, Update
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.user_code import error_with_line
from opconform.conformance.tracing.rules.table import NoRule
from opconform.conformance.tracing.tracer import Trace, dtype_of, trace
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.formulas.nodes import Node, in_order

_FUNCTIONS = ("get_inputs", "get_init_inputs")
_LEAST_WIDTH = 12  # a smaller number that changes only the weights is a kernel's size or the like
_MOST_TRACED = 2**28  # bytes of real operands, where fake ones fail
logging.getLogger(FakeTensorMode.__module__).setLevel(logging.CRITICAL)  # it logs each size that a model refuses


@cache
def _has_accelerator() -> bool:
    return any(each.is_available() for each in (torch.cuda, torch.xpu, torch.backends.mps))


def seed_everything(seed: int) -> None:
    if _has_accelerator():
        torch.manual_seed(seed)
    else:  # the general way spends milliseconds on the devices that are absent
        torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def tensors_of(model: Any) -> dict[str, Any]:
    """Returns every tensor that a model holds: its parameters, its buffers and its plain attributes."""
    found: dict[int, tuple[str, Any]] = {}
    for prefix, module in model.named_modules() if isinstance(model, torch.nn.Module) else ():
        plain = {name: each for name, each in vars(module).items() if name not in ("_parameters", "_buffers")}
        for name, value in (module._parameters | module._buffers | plain).items():
            leaves = [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]
            for k, each in enumerate(leaves):
                full = ".".join(filter(None, [prefix, name, "" if each is value else str(k)]))
                found.setdefault(id(each), (full, each))
    return dict(found.values())


def _weights_of(model: Any) -> dict[str, Any]:
    return {f"self.{name}": each for name, each in tensors_of(model).items()}


def _numbers_of(model: Any) -> dict[str, str]:
    """Returns the text of the Python numbers in each attribute."""
    return {
        ".".join(filter(None, ["self", prefix, name])): repr(numbers)
        for prefix, module in (model.named_modules() if isinstance(model, torch.nn.Module) else ())
        for name, value in vars(module).items()
        if (numbers := [each for each in tree_leaves(value) if isinstance(each, int | float)])
    }


def _is_like(now: Any, before: Any) -> bool:
    return before is not None and (now.shape, now.dtype) == (before.shape, before.dtype)


def _operands_of(nodes: list[Node]) -> dict[str, Node]:
    return {each.setting: each for each in in_order(nodes) if each.primitive == "operand"}


class Arguments:
    """What `get_inputs` returned, with a name for each tensor."""

    def __init__(self, values: Any, forward: Callable[..., Any]) -> None:
        if not isinstance(values, list | tuple):
            raise TypeError(f"get_inputs() must return a list, and not {type(values).__name__}")
        code = getattr(forward, "__code__", None)
        known = code.co_varnames[1 : code.co_argcount] if code else ()
        names: list[str] = []
        for k, value in enumerate(values):
            name, count = known[k] if k < len(known) else f"input {k}", len(tree_leaves(value))
            names += [name] if count == 1 else [f"{name}[{j}]" for j in range(count)]
        leaves, self._structure = tree_flatten(list(values))
        self._leaves = dict(zip(names, leaves, strict=True))
        self.tensors = {name: each for name, each in self._leaves.items() if isinstance(each, torch.Tensor)}

    def holding(self, tensors: dict[str, Any]) -> list[Any]:
        """Returns the arguments, with these in place of their tensors."""
        return list(self._structure.unflatten(list((self._leaves | tensors).values())))


def _read_by_the_next_call(model: Any, arguments: Arguments, first: Trace, stored: Iterable[str]) -> list[str]:
    """Of the tensors that the first call stored, finds those that depend on its inputs and that the second reads."""
    kept = {name for name in stored if _operands_of([first.stored[name]]).keys() & arguments.tensors.keys()}
    if not kept:
        return []
    second = trace(lambda: model(*arguments.holding({})), arguments.tensors | _weights_of(model))
    return sorted(kept & _operands_of(second.results).keys())


class Reference:
    def __init__(self, path: Path, device: Any) -> None:
        self.path, self.device = path, device
        self.module, self.traced = cache(self._module), cache(self._traced)
        sys.path.insert(0, str(path.resolve().parent))
        self._source = path.read_bytes()
        with self._blamed(()):
            self._tree = ast.parse(self._source, str(path))
        if missing := [name for name in ("Model", *_FUNCTIONS) if not callable(getattr(self.module(()), name, None))]:
            raise UsageError(f"{path} has no {missing[0]}; a reference has Model, get_inputs() and get_init_inputs()")

    @contextmanager
    def _blamed(self, sizes: Sizes) -> Iterator[None]:
        """Whatever the file raises is bad input at its own sizes, and a refusal at any others."""
        try:
            yield
        except (UsageError, Refused, MemoryError, torch.OutOfMemoryError):
            raise
        except (Exception, SystemExit) as error:
            said = f"its Model {error}" if isinstance(error, NoRule) else error_with_line(error, str(self.path))
            raise Refused(said) if sizes else UsageError(f"{self.path}: {said}") from None

    def _module(self, sizes: Sizes) -> ModuleType:
        tree, given = ast.parse(self._source), dict(sizes)
        _Resizer({node: given[name] for name, _, node in _numbers(tree) if name in given}).visit(tree)
        module = sys.modules["opconform_reference"] = ModuleType("opconform_reference")
        module.__file__ = str(self.path)
        with self._blamed(sizes):
            exec(compile(ast.fix_missing_locations(tree), str(self.path), "exec"), module.__dict__)
        return module

    def build(self, kind: Callable[..., Any], sizes: Sizes, seed: int) -> Any:
        """Makes either model, from the reference's arguments and under a seed, as KernelBench does."""
        seed_everything(seed)
        arguments = self.module(sizes).get_init_inputs()
        seed_everything(seed)
        return kind(*arguments)

    def model(self, sizes: Sizes, seed: int) -> Any:
        with self._blamed(sizes):
            return self.build(self.module(sizes).Model, sizes, seed)

    def arguments(self, sizes: Sizes, seed: int) -> Arguments:
        module = self.module(sizes)
        with self._blamed(sizes):
            seed_everything(seed)
            try:
                with self.device:  # a GPU draws gigabytes far sooner
                    values = module.get_inputs()
            except RuntimeError:
                values = module.get_inputs()
            seen: set[int] = set()

            def placed(x: Any) -> Any:
                if not isinstance(x, torch.Tensor):
                    return x
                is_shared = x._base is not None or id(x) in seen or any(x is each for each in vars(module).values())
                seen.add(id(x))
                return x.detach().to(self.device, copy=is_shared)

            return Arguments(tree_map(placed, values), module.Model.forward)

    def _fake(self, sizes: Sizes) -> tuple[Any, Arguments]:
        with self.device:
            return self.model(sizes, 0), self.arguments(sizes, 0)

    def _traced(self, sizes: Sizes, in_eval: bool) -> tuple[Problem, Trace]:
        """Fake tensors take no memory. Real ones serve a model that cannot run on those, unless they are large."""
        self.module(sizes)
        operands: list[Any] = []
        try:
            with FakeTensorMode(allow_non_fake_inputs=True):
                model, arguments = self._fake(sizes)
                operands = [*tensors_of(model).values(), *arguments.tensors.values()]
                return self._trace_of(model, arguments, sizes, in_eval)
        except (UsageError, Refused):
            if sum(each.numel() * each.itemsize for each in operands) > _MOST_TRACED:
                raise
        return self._trace_of(self.model(sizes, 0).to(self.device), self.arguments(sizes, 0), sizes, in_eval)

    def _trace_of(self, model: Any, arguments: Arguments, sizes: Sizes, in_eval: bool) -> tuple[Problem, Trace]:
        with self._blamed(sizes):
            model = model.eval() if in_eval else model
            weights, numbers = _weights_of(model), _numbers_of(model)
            tensors = arguments.tensors | weights
            found = trace(lambda: model(*arguments.holding({})), tensors, partial(_weights_of, model))
            untraced = [name for name, each in _numbers_of(model).items() if numbers.get(name, each) != each]
            after = _weights_of(model)
            replaced = {name: node for name, node in found.stored.items() if _is_like(after[name], weights.get(name))}
            untraced += _read_by_the_next_call(model, arguments, found, found.stored.keys() - replaced.keys())
            found.changed.update(replaced)
            operands = {}
            for name, node in _operands_of(found.results).items():
                role = "weight" if name in weights else "input" if name in tensors else "draw"
                operands[name] = Operand(node.shape, dtype_of(tensors[name]) if name in tensors else FLOAT32, role)
            updates = [
                Update(name, node, dtype_of(weights[name]))
                for name, node in found.changed.items()
                if name in weights and all(each.primitive != "unknown" for each in in_order([node]))
                if weights[name].is_floating_point() or name in operands
            ]
        held = sum(each.numel() * each.itemsize for each in tensors.values())
        returned = sum(prod(node.shape) * dtype.size for node, dtype in zip(found.results, found.dtypes, strict=True))
        widths = {each.size: each for each in found.formats}
        storage = widths.get(4) or widths.get(8) or next(iter(widths.values()), FLOAT32)
        memory, work = 3 * held + returned + 3 * found.largest, (held + found.largest) // storage.size
        nodes = in_order([*found.results, *(each.formula for each in updates)])
        return Problem(nodes, found.results, found.dtypes, updates, untraced, storage, operands, memory, work), found

    def stated_sizes(self) -> dict[str, int]:
        """Finds the file's numbers that are sizes, by doubling each in turn."""

        def shapes(sizes: Sizes) -> list[list[Any]]:
            self.module(sizes)
            with FakeTensorMode(allow_non_fake_inputs=True):
                model, arguments = self._fake(sizes)
            return [[x.shape for x in each.values()] for each in (arguments.tensors, tensors_of(model))]

        try:
            inputs, weights = shapes(())
        except UsageError:
            return {}
        found = {}
        for name, value in {name: value for name, value, _ in _numbers(self._tree) if value > 1}.items():
            try:
                other_inputs, other_weights = shapes(((name, 2 * value),))
            except Refused:
                continue
            if other_inputs != inputs or (other_weights != weights and value >= _LEAST_WIDTH):
                found[name] = value
        return found


def _numbers(tree: ast.Module) -> Iterator[tuple[str, int, ast.AST]]:
    """Yields the name, the value and the node of each whole number that may be a size.

    They are those assigned at the top of the file, and any in its two functions, where equal ones share a name.
    """
    for statement in tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            if (value := _whole_number(statement.value)) is not None:
                yield "=".join(map(ast.unparse, targets)), value, statement.value
            for k, element in enumerate(getattr(statement.value, "elts", ())):
                if (value := _whole_number(element)) is not None:
                    names = getattr(targets[0], "elts", ())
                    yield ast.unparse(names[k]) if k < len(names) else f"{ast.unparse(targets[0])}[{k}]", value, element
        elif isinstance(statement, ast.FunctionDef) and statement.name in _FUNCTIONS:
            for node in ast.walk(statement):
                if isinstance(node, ast.Constant) and type(node.value) is int:
                    yield f"each literal {node.value}", node.value, node


class _Resizer(ast.NodeTransformer):
    def __init__(self, values: dict[ast.AST, int]) -> None:
        self._values = values

    def visit(self, node: ast.AST) -> ast.AST:
        return ast.Constant(self._values[node]) if node in self._values else self.generic_visit(node)


def _whole_number(node: ast.AST) -> int | None:
    """Returns the value of an expression such as `2048 * 2`."""
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if not isinstance(node, ast.BinOp):
        return None
    left, right = _whole_number(node.left), _whole_number(node.right)
    if left is None or right is None:
        return None
    powers = {ast.Pow: left**right, ast.LShift: left << right} if 0 <= right < 64 else {}
    return {ast.Mult: left * right, ast.Add: left + right, ast.Sub: left - right, **powers}.get(type(node.op))
