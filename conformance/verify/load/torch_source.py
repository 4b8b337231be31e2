"""Runs a PyTorch model, and records each of ATen's calls as a step."""

import contextlib
import inspect
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from opconform.conformance.core.arrays import Array, to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import torch_tensor
from opconform.conformance.verify.load.aten import AtenCall, ModuleTracker, arguments_of, op_name, our_call, watching
from opconform.conformance.verify.load.calls import valid_call
from opconform.conformance.verify.load.exported import InputSpec
from opconform.conformance.verify.load.graph import Graph, Step, Values
from opconform.conformance.verify.load.sources import Source

_ONNX_NAMES = {"stride": "strides", "dilation": "dilations", "groups": "group", "eps": "epsilon", "dim": "axis"}
_ONNX_NAMES |= {"negative_slope": "alpha", "approximate": "approximate"}
# The arguments that an export holds as constants.
_NUMBERS = ("other", "exponent", "min", "max", "min_val", "max_val", "value")
_LIBRARY_PATHS = (str(Path(torch.__file__).parent), str(Path(__file__).parent.parent), "<")


class TorchSource(Source):
    def __init__(self, model: Any) -> None:
        self.is_program = isinstance(model, torch.export.ExportedProgram)
        self.model = model.module() if self.is_program else model
        if self.is_program:
            self._note_placeholders(model)
        else:
            self._note_signature()

    def _note_placeholders(self, program: Any) -> None:
        """Arguments that are not tensors keep the values that the program was exported with."""
        nodes = self.model.graph.find_nodes(op="placeholder")
        examples = tree_leaves(program.example_inputs) if program.example_inputs else []
        self._examples = examples if len(examples) == len(nodes) else [node.meta.get("val") for node in nodes]
        examples = zip(nodes, self._examples, strict=True)
        self.declared = [_input_spec(node.name, each) for node, each in examples if isinstance(each, torch.Tensor)]

    def _note_signature(self) -> None:
        try:
            found = list(inspect.signature(getattr(self.model, "forward", self.model)).parameters.values())
        except ValueError:  # A traced module has no signature.
            found = [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]
        variadic = [each.kind for each in found if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self.parameters = [each.name for each in found if each.kind not in variadic]
        self._positional = [each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self.takes_args = inspect.Parameter.VAR_POSITIONAL in variadic
        self.takes_kwargs = bool(variadic) and not self.takes_args

    @classmethod
    def of_program(cls, path: Path) -> "TorchSource":
        with warnings.catch_warnings(action="ignore"):
            return cls(torch.export.load(path))

    def record(self, inputs: Sequence[Array], keys: Sequence[str]) -> Graph:
        """Runs the model in eval mode, as exporters do. Each module then gets its own mode back."""
        recorder, model = _Recorder(), self.model
        modules = list(model.modules()) if isinstance(model, torch.nn.Module) and not self.is_program else []
        like = next((each for each in model.parameters() if each.is_floating_point()), None) if modules else None
        tensors = [torch.from_numpy(np.array(each)) for each in inputs]
        if like is not None:
            tensors = [each.to(like) if each.is_floating_point() else each.to(like.device) for each in tensors]
        names = [recorder.add(each) for each in tensors]
        with (
            _overridden([each for each in modules if each.training], "training", False),
            _without_tf32(),
            torch.no_grad(),
            sdpa_kernel(SDPBackend.MATH),  # A fused attention would hide the values that an export has.
            watching(recorder.layers, recorder.make, recorder.note_composite),
        ):
            returned = self._interpret(tensors, recorder) if self.is_program else self._call(tensors, keys)
        labelled = list(_tensors_in(returned))
        outputs, labels = [recorder.name(each) for _, each in labelled], [label for label, _ in labelled]
        return Graph(recorder.steps, names, outputs, recorder.values, labels=labels).without_dead_steps()

    def _call(self, tensors: Sequence[Any], keys: Sequence[str]) -> Any:
        """Arguments go by position as long as they are the first parameters, and then by keyword."""
        count = 0
        while count < len(keys) and keys[count] in ("", *self._positional[count : count + 1]):
            count += 1
        return self.model(*tensors[:count], **dict(zip(keys[count:], tensors[count:], strict=True)))

    def _interpret(self, tensors: Sequence[Any], recorder: "_Recorder") -> Any:
        left = iter(tensors)
        arguments = [next(left) if isinstance(each, torch.Tensor) else each for each in self._examples]
        results = _Interpreter(self.model, recorder).run(*arguments, enable_io_processing=False)
        return self.model.graph.process_outputs(results)


@contextlib.contextmanager
def _overridden(objects: Sequence[Any], attribute: str, value: Any) -> Iterator[None]:
    with contextlib.ExitStack() as restoring:
        for each in objects:
            restoring.callback(setattr, each, attribute, getattr(each, attribute))
            setattr(each, attribute, value)
        yield


def _without_tf32() -> contextlib.AbstractContextManager[None]:
    """By default a GPU keeps only 10 bits of a convolution's operands, and a healthy export would differ by that."""
    cuda, cudnn, mkldnn = torch.backends.cuda, torch.backends.cudnn, torch.backends.mkldnn
    switches = [cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]
    return _overridden([each for each in switches if each.fp32_precision in ("tf32", "bf16")], "fp32_precision", "ieee")


def _input_spec(name: str, example: Any) -> InputSpec:
    shape = [n if isinstance(n, int) else None for n in example.shape]
    return InputSpec(name, _array(torch.empty(0, dtype=example.dtype)).dtype, shape)


def _tensors_in(returned: Any, label: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each tensor with its key or field, if it has one. The items of a list under a key are numbered."""
    if isinstance(returned, torch.Tensor):
        yield label, returned
        return
    if not isinstance(returned, Mapping) and hasattr(returned, "__dataclass_fields__"):
        returned = vars(returned)
    elif hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if isinstance(returned, Mapping):
        for key, each in returned.items():
            yield from _tensors_in(each, f"{label}.{key}" if label else str(key))
        return
    items = returned if isinstance(returned, list | tuple) else [x for x in tree_leaves(returned) if x is not returned]
    for number, each in enumerate(items):
        yield from _tensors_in(each, label and f"{label}.{number}")


class _Recorder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.values: dict[str, Array] = {}
        self.layers = ModuleTracker()
        self.place: tuple[str, str] | None = None  # the layer and the line, where a program states them
        self._names = WeakIdKeyDictionary()

    def add(self, tensor: Any, copied: bool = True) -> str:
        """Records a tensor under a new name. It is copied, since a later op may overwrite it in place."""
        name = self._names[tensor] = str(len(self.values))
        self.values[name] = _array(tensor).copy() if copied else _array(tensor)
        return name

    def name(self, tensor: Any) -> str:
        return str(self._names.get(tensor) or self.add(tensor, copied=False))

    def make(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given, op = arguments_of(function, args, kwargs), op_name(function).rstrip("_")
        read = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        numbers = [given[key] for key in _NUMBERS if isinstance(given.get(key), int | float)]
        inputs = [*map(self.name, read), *map(self._number, numbers)]
        call = self._case_maker(our_call(function, args, kwargs))
        result = function(*args, **kwargs)
        results = [each for each in tree_leaves(result) if isinstance(each, torch.Tensor)]
        # Writing to a view changes the tensor that it is a view of.
        bases = [each._base for each in results if function._schema.is_mutable and each._base is not None]
        inputs += map(self.name, bases)
        if results:
            self._step(op, inputs, list(map(self.add, results + bases)), _attributes(op, given), call)
        return result

    def note_composite(self, call: AtenCall, result: Any) -> None:
        """One step takes the place of a composite's parts, which then lead to no output."""
        inputs, maker = [self.name(call.tensors[0])], self._case_maker(call)
        self._step(call.op.name, inputs, [self.add(result)], {}, maker)

    def _step(self, op: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any], call: Any) -> None:
        layer, line = self.place or (self.layers.current, _line_of_user_code())
        self.steps.append(Step(layer, op, inputs, outputs, attributes, call, line))

    def _number(self, number: float) -> str:
        self.values[name := str(len(self.values))] = np.array(number, float)
        return name

    def _case_maker(self, call: AtenCall | None) -> Any:
        return call and partial(_case, call.op.name, list(map(self.name, call.tensors)), call.params)


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    """An exported program has no modules left, but each of its nodes says where it came from."""

    def __init__(self, module: Any, recorder: _Recorder) -> None:
        super().__init__(module)
        self.recorder = recorder

    def run_node(self, node: Any) -> Any:
        layers = [name or kind.rpartition(".")[2] for name, kind in node.meta.get("nn_module_stack", {}).values()]
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        lines = [f"{Path(file).name}:{line}" for file, line in frames if "/torch/" not in file]
        self.recorder.place = layers[-1] if layers else node.name, lines[-1] if lines else ""
        return super().run_node(node)


def _case(op: str, names: Sequence[str], params: Mapping[str, Any], values: Values) -> Case:
    return valid_call(op, [values[name] for name in names], params)


def _array(tensor: Any) -> Array:
    with _disable_current_modes():
        plain = tensor.dequantize() if tensor.is_quantized else tensor
        return np.asarray(plain.numpy(force=True)) if plain.dtype != torch.bfloat16 else to_numpy(torch_tensor(plain))


def _attributes(op: str, given: Mapping[str, Any]) -> dict[str, Any]:
    found = {theirs: given[ours] for ours, theirs in _ONNX_NAMES.items() if ours in given}
    if op == "convolution":
        rank = given["weight"].dim() - 2
        found |= {name: (list(found[name]) * rank)[:rank] for name in ("strides", "dilations")}
        found |= {"pads": (list(given["padding"]) * rank)[:rank] * 2, "auto_pad": "NOTSET"}
        found["transposed"] = given["transposed"]
    own = {"hardsigmoid": {"alpha": 1 / 6, "beta": 0.5}, "elu": {"alpha": given.get("alpha", 1)}}
    return found | own.get(op, {})


def _line_of_user_code() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code is not TorchSource.record.__code__:
        if not frame.f_code.co_filename.startswith(_LIBRARY_PATHS):
            return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""
