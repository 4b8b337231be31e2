"""The Python API for a model and its export."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.interop import tensor_and_layout
from opconform.conformance.run.settings import Settings
from opconform.conformance.verify.verification import verification


def verify(
    source: Any,
    export: str | os.PathLike[str],
    inputs: Sequence[Any] = (),
    *,
    backend: str = "",
    fix: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Runs a model and its export, and returns what `opconform verify --json` prints.

    `source` is a PyTorch or a Keras model, an exported program, or a text as on the command line. `inputs` are the
    source's, as arrays or tensors, and are drawn from a seed if there are none.
    """
    given = [inputs] if hasattr(inputs, "shape") else inputs
    arrays = [to_numpy(tensor_and_layout(each)[0]) for each in given]
    return verification(source, Path(export), arrays, (), backend, Settings(), Path(fix) if fix else None)
