"""Opens a source model and its export, and draws random inputs for them."""

import contextlib
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.core.user_code import error_with_line, import_user_code
from opconform.conformance.formats import limits
from opconform.conformance.verify.load.exported import Export, InputSpec
from opconform.conformance.verify.load.graph import Graph
from opconform.oracle import Shape


class Source(ABC):
    channels_last = False
    declared: Sequence[InputSpec] = ()  # its inputs, if it says what they are
    parameters: Sequence[str] = ()  # otherwise, the names that it takes them by
    takes_args = False  # It has *args.
    takes_kwargs = False  # It has **kwargs, and no *args.

    @abstractmethod
    def record(self, inputs: Sequence[Array], keys: Sequence[str]) -> Graph:
        """Runs the model on inputs in its own order. `keys` are their names, where they have any."""


@contextlib.contextmanager
def blamed_on(what: object, doing: str, file: str = "") -> Iterator[None]:
    """Turns any error of the user's code, or of a framework that reads their file, into a UsageError."""
    try:
        with at(what):
            yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{what} {doing}: {error_with_line(error, file)}") from None


def open_export(path: Path, engine: str = "", signature: str = "") -> Export:
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".tflite"):
        raise UsageError(f"{path}: an export is an .onnx or a .tflite file")
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    if signature and suffix != ".tflite":
        raise UsageError("only a .tflite file has signatures")
    with blamed_on(path, "cannot be read"):
        if suffix == ".tflite":
            from opconform.conformance.verify.load.litert_model import LiteRtModel

            return LiteRtModel(path, signature)
        from opconform.conformance.verify.load.onnx_model import OnnxModel

        return OnnxModel(path, engine or "onnxruntime")


def open_source(source: Any) -> Source:
    """Opens a model that is given as an object, as a path, or as `FILE.py:FACTORY`."""
    if isinstance(source, str | os.PathLike):
        text, suffix = os.fspath(source), Path(source).suffix.lower()
        if suffix == ".onnx":
            return OnnxSource(open_export(Path(text)))
        if suffix == ".pt2":
            if not Path(text).is_file():
                raise UsageError(f"{text}: no such file")
            with blamed_on(text, "cannot be read"):
                from opconform.conformance.verify.load.torch_source import TorchSource

                return TorchSource.of_program(Path(text))
        source = built_model(text)
    libraries = {each.__module__.partition(".")[0] for each in type(source).__mro__}
    if libraries & {"keras", "tf_keras"} and "torch" not in libraries:
        from opconform.conformance.verify.load.keras_source import KerasSource

        return KerasSource(source)
    if "torch" not in libraries:
        raise UsageError(f"the source is a {type(source).__name__}, and not a PyTorch or a Keras model")
    from opconform.conformance.verify.load.torch_source import TorchSource

    return TorchSource(source)


def built_model(spec: str) -> Any:
    """Calls `FILE.py:FACTORY` or `MODULE:FACTORY`, once its framework has been seeded with 0."""
    place, _, factory = spec.rpartition(":")
    if not place and spec.endswith(".py"):
        raise UsageError(f"{spec}: say which function builds the model, as in {spec}:build")
    if not place:
        raise UsageError(f"{spec}: give FILE.py:FACTORY, a .pt2 file or an .onnx file")
    file = Path(place).resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise UsageError(f"{place}: no such file")
    with blamed_on(spec, "does not run", str(file)):
        module = import_user_code(file or place, [str(file.parent) if file else os.getcwd()])
        if not callable(getattr(module, factory, None)):
            raise unknown("function", factory, [name for name, each in vars(module).items() if callable(each)])
        if torch := sys.modules.get("torch"):
            torch.manual_seed(0)
        if keras := sys.modules.get("keras"):
            keras.utils.set_random_seed(0)
        return getattr(module, factory)()


class OnnxSource(Source):
    def __init__(self, model: Export) -> None:
        self.model, self.declared = model, model.declared

    def record(self, inputs: Sequence[Array], keys: Sequence[str]) -> Graph:
        graph = self.model.graph
        given = {each.name: array.astype(each.dtype) for each, array in zip(self.declared, inputs, strict=True)}
        values = graph.values | given | self.model.run(graph.steps, given, list(graph.producers))
        outputs = [name for name in graph.outputs if name in values]
        return replace(graph, values=values, outputs=outputs, labels=outputs)


def seeded_inputs(declared: Sequence[InputSpec], shapes: Sequence[Shape] = (), seed: int = 0) -> list[Array]:
    """Draws normal reals, pixels for 8 bits, and small counts for other integers. An open batch is 1."""
    if len(shapes) > len(declared) > 0:
        raise UsageError(f"{len(shapes)} shapes were given, for a model with {len(declared)} inputs")
    arrays, random = [], np.random.default_rng(seed)
    for k, (name, dtype, stated, _) in enumerate(declared):
        if k >= len(shapes) and None in stated[1:]:
            raise UsageError(f"the input {name} has sizes that the model leaves open; give --input-shape")
        shape = shapes[k] if k < len(shapes) else [n or 1 for n in stated]
        limits.check_shape(shape)
        values = np.asarray(random.standard_normal(shape))
        whole = random.integers(0, 128, shape) if dtype.name.endswith("int8") else np.abs(values)
        if "mask" in name.lower() and dtype.kind in "biu" and len(shape) == 2:
            # An attention mask keeps a row's first tokens. Later seeds pad more.
            whole = np.broadcast_to(np.arange(shape[1]) < max(shape[1] * (1 - seed / 4), 1), shape)
        arrays.append(np.asarray(values if "float" in dtype.name else whole).astype(dtype))
    return arrays
