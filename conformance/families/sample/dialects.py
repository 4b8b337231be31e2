"""The calls of each dialect that may mean what a sampling does."""

from collections.abc import Iterator

from opconform.conformance.core.case import Case
from opconform.conformance.formats.respelling import Guess


def guesses(case: Case) -> Iterator[Guess]:
    mode = case.params["mode"].removeprefix("bi")
    yield "grid_sample2d", case.params | {"mode": mode if mode == "nearest" else f"bi{mode}"}
    yield "onnx_grid_sample", case.params | {"mode": mode}
