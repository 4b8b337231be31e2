"""Runs a function under a dispatch mode, and keeps a node for each tensor.

The tensors may be real or fake, since only their shapes and dtypes are read. Under inference mode a composite op such
as `layer_norm` arrives whole, so the formula is the same on every device.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import torch
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from opconform.conformance.tracing.rules import RULES
from opconform.conformance.tracing.rules.pointwise import truth
from opconform.conformance.tracing.rules.table import Call, NoRule, Notes, Rule, unknown
from opconform.conformance.verify.load.aten import arguments_of
from opconform.oracle import DTYPES, DType, InvalidCase, Shape
from opconform.oracle.formulas import extras
from opconform.oracle.formulas.nodes import Node, constant, in_order, operand, stored

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_READS_VALUES = "reads a tensor's values into Python, so what it computes may depend on them"
_ESCAPES = (torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.__array__, torch.Tensor.data_ptr)
_READING = ("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select")
_MOST_LITERAL = 2**24  # elements


class Trace(NamedTuple):
    results: list[Node]
    dtypes: list[DType]  # of the results
    formats: set[DType]  # the floating dtypes in which the function holds values that depend on its operands
    changed: dict[str, Node]  # the operands that it writes to, with what it leaves in them
    stored: dict[str, Node]  # the tensors that it newly holds afterwards
    notes: Notes
    largest: int  # the bytes of the largest tensor that it makes


def trace(
    function: Callable[[], Any], operands: Mapping[str, Any], held: Callable[[], Mapping[str, Any]] = dict
) -> Trace:
    """Traces a function that reads the `operands`, which are tensors. Raises NoRule if no formula states it.

    `held` returns the tensors that the function keeps from call to call.
    """
    tracer = _Tracer(operands)
    with torch.inference_mode(), _Watcher(tracer), tracer:
        returned = function()
    tensors = [each for each in tree_leaves(returned) if each is not None]
    if not tensors or not all(isinstance(each, torch.Tensor) for each in tensors):
        raise NoRule(f"returns {type(returned).__name__}, and not one or more tensors")
    results = list(map(tracer.read, tensors))
    if missing := [each.setting for each in in_order(results) if each.primitive == "unknown"]:
        raise NoRule(f"uses {' and '.join(dict.fromkeys(missing))}, for which there is no rule")
    changed = {name: tracer.read(each) for name, each in operands.items() if tracer.views[id(each)].memory.is_written}
    stored = {name: tracer.read(each) for name, each in held().items() if each is not operands.get(name)}
    made = [each.tensor for each in tracer.views.values() if each.is_whole and each.memory.node.args]
    largest = max((each.numel() * each.itemsize for each in made), default=0)
    return Trace(results, list(map(dtype_of, tensors)), tracer.formats, changed, stored, tracer.notes, largest)


def dtype_of(tensor: Any) -> DType:
    dtype = DTYPES.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None or dtype.kind == "complex" or dtype.quantized:
        raise NoRule(f"uses {tensor.dtype}, for which there is no rule")
    return dtype


@dataclass
class _Memory:
    """What a tensor and all its views share."""

    node: Node
    layout: tuple[Shape, Shape, int]  # the shape, the strides and the offset of the tensor that `node` stands for
    varies: bool  # with the operands
    is_written: bool = False


class _View:
    def __init__(self, tensor: Any, memory: _Memory, derive: Callable[[], Node] | None = None) -> None:
        self.tensor, self.memory, self._derive = tensor, memory, derive  # the tensor is kept, so its id stays its own
        self._source: Node | None = None

    @property
    def is_whole(self) -> bool:
        return _layout(self.tensor) == self.memory.layout

    def read(self) -> Node:
        if self._derive is None:
            return self.memory.node
        if self._source is not self.memory.node:
            self._source, self._node = self.memory.node, self._derive()
        return self._node

    def write(self, value: Node) -> None:
        memory = self.memory
        memory.is_written = True
        if self.is_whole:
            memory.node = value
            return
        sizes = [prod(each.shape) for each in (memory.node, value)]
        both = extras.concatenate([memory.node.reshape(sizes[:1]), value.reshape(sizes[1:])], 0)
        shape, strides, offset = memory.layout
        with _disable_current_modes():
            sources = torch.zeros(offset + 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True)), dtype=int)
            sources.as_strided(*memory.layout).copy_(torch.arange(sizes[0]).reshape(shape))
            sources.as_strided(*_layout(self.tensor)).copy_(torch.arange(sizes[0], sum(sizes)).reshape(value.shape))
            picked = torch._C.TensorBase.tolist(sources.as_strided(*memory.layout).reshape(-1))
        memory.node = both.take(0, picked).reshape(shape)


def _layout(tensor: Any) -> tuple[Shape, Shape, int]:
    return tuple(tensor.shape), tuple(tensor.stride()), tensor.storage_offset()


def _fitted(node: Node, shape: Shape) -> Node:
    return node.reshape(shape) if prod(node.shape) == prod(shape) else node.broadcast_to(shape)


class _Watcher(TorchFunctionMode):  # type: ignore[misc]
    """Sees what ATen does not: a way out to Python, and which `detach` is the function's own."""

    def __init__(self, tracer: "_Tracer") -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _ESCAPES:
            raise NoRule(f"{_READS_VALUES} ({function.__name__})")
        result = function(*args, **(kwargs or {}))
        if function in (torch.Tensor.detach, torch.detach):
            self._tracer.detach(result)
        return result


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, operands: Mapping[str, Any]) -> None:
        super().__init__()
        self.views: dict[int, _View] = {}
        self.notes = Notes()
        self.formats: set[DType] = set()
        self._outer = ""  # the op whose decomposition is being followed
        for name, tensor in operands.items():
            self._bind(tensor, operand(name, tuple(tensor.shape)), varies=True)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which spares the seconds that it takes to import

    def read(self, tensor: Any) -> Node:
        return self._view(tensor).read()

    def detach(self, tensor: Any) -> None:
        view = self._view(tensor)
        self.views[id(tensor)] = _View(tensor, view.memory, lambda: extras.detached(view.read()))

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, function.overloadpacket.__name__
        if function.namespace == "prim":  # such as a fake tensor's device
            return function(*args, **kwargs)
        if name in _READING:
            return self._read_constant(function, args, kwargs)
        rule = RULES.get(name if name.endswith("__") else name.removesuffix("_"))
        rule = rule if function.namespace in ("aten", "prims") else None
        is_composite = function.has_kernel_for_dispatch_key(_COMPOSITE)
        if rule and not (is_composite and rule.kind == "view"):
            result = _run(function, args, kwargs)
            if self._apply(rule, function, args, kwargs, result):
                return result
        if is_composite:
            with self:
                return function._op_dk(_COMPOSITE, *args, **kwargs)
        return self._decompose(function, args, kwargs)

    def _read_constant(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        tensors = [each for each in tree_leaves(args) if isinstance(each, torch.Tensor)]
        if any(self._view(each).memory.varies for each in tensors) or function.overloadpacket.__name__ != _READING[0]:
            raise NoRule(f"{_READS_VALUES} ({function.overloadpacket})")
        return function(*args, **kwargs)

    def _decompose(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        outer, self._outer = self._outer, self._outer or str(function.overloadpacket)
        try:
            if function in decomposition_table and not function.is_view:
                with self:
                    result = decomposition_table[function](*args, **kwargs)
                if result is not NotImplemented:
                    return result
            result = function(*args, **kwargs)
            given = arguments_of(function, args, kwargs)
            written = [given[each.name] for each in function._schema.arguments if each.is_write]
            for each in tree_leaves([written, result]):
                if isinstance(each, torch.Tensor):
                    self._store(each, unknown(self._outer, tuple(each.shape)), varies=True)
            return result
        finally:
            self._outer = outer

    def _apply(self, rule: Rule, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> bool:
        """Gives the results their nodes. Returns False if the rule declines the call."""
        unordered = arguments_of(function, args, kwargs)
        given = {each.name: unordered[each.name] for each in function._schema.arguments}
        tensors = list(result) if isinstance(result, tuple | list) else [result]
        call = Call(function, given, [tuple(each.shape) for each in tensors], dtype_of(tensors[0]), self.notes, {})
        views = {id(each): self._view(each) for each in tree_leaves(given) if isinstance(each, torch.Tensor)}

        def nodes() -> Any:
            arguments = {
                name: tree_map(lambda each: views[id(each)].read() if id(each) in views else each, value)
                for name, value in given.items()
            }
            found = rule.apply(call, arguments)
            return [found] if isinstance(found, Node) else found

        try:
            found = nodes()
        except InvalidCase as error:  # PyTorch accepts a call that the oracle does not define
            found = [unknown(f"{function.overloadpacket} in a way that is not defined ({error})", call.shape)]
        if found is NotImplemented:
            return False
        if rule.kind == "view":
            memory = views[id(args[0])].memory
            for k, (tensor, shape) in enumerate(zip(tensors, call.shapes, strict=True)):
                self.views[id(tensor)] = _View(tensor, memory, lambda k=k, s=shape: _fitted(nodes()[k], s))  # type: ignore[misc]
            return True
        varies = any(each.memory.varies for each in views.values())
        for k, (tensor, shape) in enumerate(zip(tensors, call.shapes, strict=True)):
            node = found[k] if k < len(found) else unknown(f"result {k + 1} of {function.overloadpacket}", shape)
            if rule.kind == "rounds" and not any(
                node is each.read() and each.tensor.dtype == tensor.dtype for each in views.values()
            ):
                node = _as_stored(node, dtype_of(tensor))
            self._store(tensor, _fitted(node, shape), varies)
        for name, node in call.writes.items():
            self._store(given[name], _as_stored(node, dtype_of(given[name])), varies)
        return True

    def _store(self, tensor: Any, node: Node, varies: bool) -> None:
        if (view := self.views.get(id(tensor))) is None:
            self._bind(tensor, node, varies)
        elif node is not view.read():
            view.write(node)
            view.memory.varies |= varies

    def _bind(self, tensor: Any, node: Node, varies: bool) -> None:
        self.views[id(tensor)] = _View(tensor, _Memory(node, _layout(tensor), varies))
        if varies and tensor.is_floating_point():
            self.formats.add(dtype_of(tensor))

    def _view(self, tensor: Any) -> _View:
        """A tensor that no op has made is a constant, such as a global or the result of `torch.tensor`."""
        if id(tensor) not in self.views:
            self._bind(tensor, _literal(tensor), varies=False)
        return self.views[id(tensor)]


def _run(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Makes a call. Where the CPU has no kernel in half precision, float32 gives the shapes as well."""
    try:
        return function(*args, **kwargs)
    except RuntimeError as error:
        narrow = [each.dtype for each in tree_leaves(args) if isinstance(each, torch.Tensor) and each.itemsize == 2]
        if not narrow or "not implemented for" not in str(error):
            raise
    wide = function(*tree_map(lambda x: x.float() if getattr(x, "dtype", None) == narrow[0] else x, args), **kwargs)
    return tree_map(lambda x: x.to(narrow[0]) if x.is_floating_point() else x, wide)


def _as_stored(node: Node, dtype: DType) -> Node:
    if dtype.kind == "bool":
        return truth(node)
    if not dtype.inexact or (dtype.size >= 4 and _keeps_whole_numbers(node)):
        return extras.whole(node)
    return stored(node, dtype.name) if dtype.size < 4 else node


def _keeps_whole_numbers(node: Node) -> bool:
    """Whether a step only adds or multiplies whole numbers, as when it works out an index from a `floor`."""

    def is_whole(x: Node) -> bool:
        return x.primitive in ("floor", "whole") or (x.primitive == "constant" and float(x.setting).is_integer())

    return node.primitive in ("add", "subtract", "multiply") and all(map(is_whole, node.args))


def _literal(tensor: Any) -> Node:
    shape, real = tuple(tensor.shape), getattr(tensor, "constant", tensor)  # a fake tensor may know its values
    if real is None or real.is_meta or prod(shape) > _MOST_LITERAL:
        return unknown(f"a constant tensor of shape {list(shape)} that is no input and no attribute", shape)
    with _disable_current_modes():
        values = list(map(float, torch._C.TensorBase.tolist(real.detach().reshape(-1))))
    return constant(values[0]).reshape(shape) if len(values) == 1 else extras.literal(values, shape)
