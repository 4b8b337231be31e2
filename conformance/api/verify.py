"""The Python API for a model and its export."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opconform.conformance.core.arrays import Array, to_numpy
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import tensor_and_layout
from opconform.conformance.verify.load.samples import UnboundSample, read_samples
from opconform.conformance.verify.verification import Options, verify_export


def verify(
    source: Any,
    export: str | os.PathLike[str],
    inputs: Any = (),
    *,
    backend: str = "",
    fix: str | os.PathLike[str] | None = None,
    max_error: float | None = None,
    signature: str = "",
) -> dict[str, Any]:
    """Runs a model and its export, and returns what `opconform verify --json` prints.

    `source` is a PyTorch or a Keras model, an exported program, or a text as on the command line. `inputs` are the
    source's: a list of arrays or tensors, or a dict of them by name. A list of such dicts or lists is several samples,
    and a path is read as `--input` reads it. Without inputs, they are drawn from a seed.
    """
    options = Options(_read_inputs(inputs), (), backend, max_error, signature, Path(fix) if fix else None)
    return verify_export(source, Path(export), options).document()


def _read_inputs(inputs: Any) -> list[UnboundSample]:
    if isinstance(inputs, str | os.PathLike):
        return read_samples([os.fspath(inputs)])
    if hasattr(inputs, "shape"):
        return [_sample([inputs])]
    given = inputs if isinstance(inputs, Mapping) else list(inputs or ())
    if not isinstance(given, Mapping) and all(map(_is_a_sample, given)):
        return list(map(_sample, given))
    return [_sample(given)]


def _is_a_sample(item: Any) -> bool:
    return isinstance(item, Mapping) or (isinstance(item, Sequence) and all(hasattr(each, "shape") for each in item))


def _sample(inputs: Any) -> UnboundSample:
    if isinstance(inputs, Mapping):
        return UnboundSample(named={name: _array(each) for name, each in inputs.items() if each is not None})
    return UnboundSample(list(map(_array, inputs)))


def _array(tensor: Any) -> Array:
    if tensor is None or isinstance(tensor, str | Mapping):
        raise UsageError(f"an input is a tensor or an array, and not {tensor!r:.40}; wrap the source to fix the others")
    return to_numpy(tensor_and_layout(tensor)[0])
