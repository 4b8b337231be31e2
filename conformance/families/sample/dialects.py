"""The calls of each dialect that may mean what a sampling does."""

from collections.abc import Iterator

from opconform.conformance.core.case import Case
from opconform.conformance.formats.respelling import Guess

ONNX_MODES = {"bilinear": "linear", "nearest": "nearest", "bicubic": "cubic"}  # by PyTorch's names for them


def guesses(case: Case) -> Iterator[Guess]:
    ((torch_mode, onnx_mode),) = (names for names in ONNX_MODES.items() if case.params["mode"] in names)
    yield "grid_sample2d", case.params | {"mode": torch_mode}
    yield "onnx_grid_sample", case.params | {"mode": onnx_mode}
