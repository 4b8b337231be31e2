"""A .tflite file, run by LiteRT."""

import copy
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible, UsageError, unknown
from opconform.conformance.verify.load.calls import TF_OPS, valid_call
from opconform.conformance.verify.load.exported import Export, InputSpec
from opconform.conformance.verify.load.graph import Graph, QuantGrid, Step, Values
from opconform.conformance.verify.load.litert_products import PRODUCTS, product_call

_OPERATORS, _TYPES, _ACTIVATIONS = (
    {number: name for name, number in vars(each).items() if name.isupper()}
    for each in (schema.BuiltinOperator, schema.TensorType, schema.ActivationFunctionType)
)
_CLAMPS = {"RELU": (0, inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
_OPS = {theirs: (ours, *inputs) for ours, _, theirs, *inputs in TF_OPS}
_DEFAULT = "serving_default"
_OPTIONS_BY_AXIS = {"strides": "stride{}", "dilations": "dilation{}Factor"}
_OPTIONS = {"alignCorners": "align_corners", "halfPixelCenters": "half_pixel_centers", "blockSize": "block_size"}


class LiteRtModel(Export):
    dialect, backend, route = "tf", "litert", "optimized"

    def __init__(self, path: Path, signature: str = "") -> None:
        content = path.read_bytes()
        if content[4:8] != b"TFL3":
            raise UsageError("it is no LiteRT model")
        self.path, self.model = path, flatbuffer_utils.read_model_from_bytearray(bytearray(content))
        signatures = {_text(each.signatureKey): each for each in self.model.signatureDefs or ()}
        if signature and signature not in signatures:
            raise unknown("signature", signature, signatures)
        self.signature = signature or (_DEFAULT if _DEFAULT in signatures else next(iter(signatures), ""))
        self.other_signatures = [name for name in signatures if name != self.signature]
        chosen = signatures.get(self.signature)
        self.main = self.model.subgraphs[chosen.subgraphIndex if chosen else 0]
        self._resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self.names = [f"{_text(each.name)}#{k}" for k, each in enumerate(self.main.tensors)]
        self.places = {name: k for k, name in enumerate(self.names)}
        tensors = dict(zip(self.names, self.main.tensors, strict=True))
        values = {name: array for name, each in tensors.items() if (array := self._constant(each)) is not None}
        grids = {name: grid for name, each in tensors.items() if (grid := _grid(each))}
        input_labels = self._labels(self.main.inputs, chosen and chosen.inputs)
        self.output_labels = self._labels(self.main.outputs, chosen and chosen.outputs)
        inputs, outputs = list(input_labels), list(self.output_labels)
        self.graph = Graph(list(map(self._step, self.main.operators)), inputs, outputs, values, grids)
        self.declared = [_input_spec(name, tensors[name], label) for name, label in input_labels.items()]

    def _labels(self, places: Sequence[int], signed: Any) -> dict[str, str]:
        """Returns each tensor's label, in the order of any numbers in them, since the converter shuffles them."""
        keys = {each.tensorIndex: _text(each.name) for each in signed or ()}
        labels = {self.names[k]: keys.get(k) or _unprefixed(_text(self.main.tensors[k].name)) for k in places}
        numbered = {name: re.fullmatch(r"(.*?)(?:[_:](\d+))?", label, re.DOTALL) for name, label in labels.items()}
        keyed = {name: (each[1], int(each[2] or 0)) for name, each in numbered.items() if each}
        if len({stem for stem, _ in keyed.values()}) == 1:
            return {name: labels[name] for name in sorted(labels, key=keyed.__getitem__)}
        return labels

    def run(self, steps: Sequence[Step], given: Values, wanted: Sequence[str], fused: bool = False) -> dict[str, Array]:
        model, graph = copy.copy(self.model), copy.copy(self.main)
        graph.tensors, graph.operators, feeds = list(graph.tensors), [], {}
        places = dict(self.places)
        for name in dict.fromkeys(name for step in steps for name in step.inputs if name in given):
            tensor = copy.copy(graph.tensors[places[name]])
            tensor.shape, tensor.shapeSignature, tensor.buffer = list(given[name].shape), None, 0
            places[name], feeds[len(graph.tensors)] = len(graph.tensors), given[name]
            graph.tensors.append(tensor)
        for step in steps:
            graph.operators.append(operator := copy.copy(step.native))
            operator.inputs = [k if k < 0 else places[self.names[k]] for k in operator.inputs]
        graph.inputs, graph.outputs = list(feeds), [self.places[name] for name in wanted]
        model.subgraphs, model.signatureDefs = [graph, *model.subgraphs[1:]], None
        content = bytes(flatbuffer_utils.convert_object_to_bytearray(model))
        resolver = OpResolverType.AUTO if fused else self._resolver
        return dict(zip(wanted, _invoke(feeds, _interpreter(resolver, model_content=content)), strict=True))

    def run_untouched(self, inputs: Values) -> dict[str, Array]:
        interpreter = _interpreter(OpResolverType.AUTO, model_path=str(self.path))
        if self.signature:
            labels = {each.name: each.label for each in self.declared}
            runner = interpreter.get_signature_runner(self.signature)
            results = runner(**{labels[name]: array for name, array in inputs.items()})
            return {name: np.asarray(results[label]) for name, label in self.output_labels.items()}
        outputs = _invoke({self.places[name]: array for name, array in inputs.items()}, interpreter)
        return dict(zip((self.names[k] for k in self.main.outputs), outputs, strict=True))

    def on_a_second_runtime(self) -> "LiteRtModel":
        other = copy.copy(self)
        other.backend, other._resolver = "litert's reference kernels", OpResolverType.BUILTIN_REF
        return other

    def with_attributes(self, step: Step, changes: Mapping[str, Any]) -> Step:
        operator = copy.deepcopy(step.native)
        options = vars(operator.builtinOptions)
        for name, value in changes.items():
            if name in _OPTIONS_BY_AXIS:
                options |= {_OPTIONS_BY_AXIS[name].format(axis): n for axis, n in zip("HW", value, strict=False)}
            elif name == "auto_pad":
                options["padding"] = int(value != "SAME_UPPER")
            elif name == "activation":
                options["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, value)
            elif name in options:
                options[name] = value
        return self._step(operator)

    def narrow_types(self, steps: Sequence[Step]) -> set[str]:
        tensors = [self.main.tensors[self.places[name]] for step in steps for name in (*step.inputs, *step.outputs)]
        quantized = (each for each in tensors if each.quantization and each.quantization.scale is not None)
        found = {_TYPES[each.type].lower() for each in quantized} - {"int32", "int64", "float32"}
        return found | ({_TYPES[each.type].lower() for each in tensors} & {"float16", "bfloat16"})

    def _constant(self, tensor: Any) -> Array | None:
        data = self.model.buffers[tensor.buffer].data
        if data is None or tensor.sparsity or not hasattr(np, _TYPES[tensor.type].lower()):
            return None
        return np.frombuffer(bytes(data), _dtype(tensor)).reshape([] if tensor.shape is None else list(tensor.shape))

    def _step(self, operator: Any) -> Step:
        code = self.model.operatorCodes[operator.opcodeIndex]
        op = _text(code.customCode) or _OPERATORS[flatbuffer_utils.get_builtin_code_from_operator_code(code)]
        inputs, outputs = ([self.names[k] for k in each if k >= 0] for each in (operator.inputs, operator.outputs))
        options = vars(operator.builtinOptions) if operator.builtinOptions else {}
        opaque = "a custom op" if code.customCode else "control flow" if op in ("IF", "WHILE") else ""
        reader = self._product_call if op in PRODUCTS else self._call if op in _OPS else None
        call = partial(reader, op, options, inputs, outputs[0]) if reader else None
        name = outputs[0].rpartition("#")[0] if outputs else op
        return Step(name, op, inputs, outputs, _attributes(options), call, opaque=opaque, native=operator)

    def _call(self, op: str, options: dict[str, Any], inputs: Sequence[str], output: str, values: Values) -> Case:
        (name, *others), grid = _OPS[op], self.graph.grids.get(inputs[0])
        if grid != self.graph.grids.get(output):
            raise Inexpressible("its input and its output are quantized differently")
        params = {ours: options[theirs] for theirs, ours in _OPTIONS.items() if theirs in options}
        if op == "PAD":
            params["constant_values"] = grid.zero_point if grid else 0
        elif op == "MIRROR_PAD":
            params["mode"] = ("REFLECT", "SYMMETRIC")[options["mode"]]
        elif op in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
            params |= {
                "ksize": [options["filterHeight"], options["filterWidth"]],
                "strides": [options["strideH"], options["strideW"]],
                "padding": ("SAME", "VALID")[options["padding"]],
                "clamp": _clamp(options, grid),
            }
        params |= {key: values[each] for key, each in zip(others, inputs[1:], strict=True)}
        return valid_call(name, [values[inputs[0]]], params)

    def _product_call(
        self, op: str, options: dict[str, Any], inputs: Sequence[str], output: str, values: Values
    ) -> Case:
        quantizations = [self.main.tensors[self.places[name]].quantization for name in (*inputs, output)]
        clamp = _clamp(options, self.graph.grids.get(output))
        return product_call(op, options, [values[name] for name in inputs], quantizations, clamp)


def _clamp(options: dict[str, Any], grid: QuantGrid | None) -> Any:
    """Returns the ends of the fused activation, as stored values."""
    activation = _ACTIVATIONS[options.get("fusedActivationFunction", 0)]
    if activation == "NONE":
        return None
    if activation not in _CLAMPS:
        raise Inexpressible(f"it has a fused {activation}")
    if grid is None:
        return _CLAMPS[activation]
    steps, limits = np.array(_CLAMPS[activation], np.float32) / np.float32(grid.scale), np.iinfo(grid.dtype)
    stored = np.trunc(steps + np.copysign(0.5, steps)) + grid.zero_point  # LiteRT rounds a tie away from zero.
    return np.clip(stored, limits.min, limits.max).astype(grid.dtype)


def _unprefixed(name: str) -> str:
    """Returns `x` for `serving_default_x:0`."""
    return name.removeprefix(f"{_DEFAULT}_").removesuffix(":0") if name.startswith(_DEFAULT) else name


def _interpreter(resolver: Any, **model: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return Interpreter(**model, experimental_op_resolver_type=resolver)


def _invoke(feeds: dict[int, Array], interpreter: Any) -> list[Array]:
    for each in interpreter.get_input_details():
        if tuple(each["shape"]) != feeds[each["index"]].shape:
            interpreter.resize_tensor_input(each["index"], feeds[each["index"]].shape)
    interpreter.allocate_tensors()
    for place, array in feeds.items():
        interpreter.set_tensor(place, np.asarray(array, order="C"))
    interpreter.invoke()
    return [np.asarray(interpreter.get_tensor(each["index"])) for each in interpreter.get_output_details()]


def _attributes(options: dict[str, Any]) -> dict[str, Any]:
    found = {"alpha": options.get("alpha"), "activation": _ACTIVATIONS.get(options.get("fusedActivationFunction", -1))}
    for name, key in _OPTIONS_BY_AXIS.items():
        found[name] = [options[key.format(axis)] for axis in "HW"] if key.format("H") in options else None
    found["auto_pad"] = ("SAME_UPPER", "VALID")[options["padding"]] if "padding" in options else None
    return {name: value for name, value in found.items() if value is not None}


def _text(name: Any) -> str:
    return bytes(name or b"").decode(errors="replace")


def _dtype(tensor: Any) -> np.dtype[Any]:
    return np.dtype(str(_TYPES[tensor.type]).lower())


def _input_spec(name: str, tensor: Any, label: str) -> InputSpec:
    sizes = tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature
    shape = [] if sizes is None else [int(n) if n > 0 else None for n in sizes]
    return InputSpec(name, _dtype(tensor), shape, label)


def _grid(tensor: Any) -> QuantGrid | None:
    scales = tensor.quantization.scale if tensor.quantization else None
    if scales is None or len(scales) != 1 or _TYPES[tensor.type] not in ("INT8", "UINT8", "INT16", "INT32"):
        return None
    return QuantGrid(float(scales[0]), int(tensor.quantization.zeroPoint[0]), _dtype(tensor))
