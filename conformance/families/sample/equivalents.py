"""The samplings of each dialect, and what may mean the same in the other."""

from collections.abc import Iterator

import numpy as np

from opconform.conformance.families.sample.dialects import ONNX_MODES
from opconform.conformance.formats.spellings import Call, Sample, distinct_values, drawn, integers
from opconform.conformance.generate.draw import Draw

_REST = "padding_mode=padding_mode, align_corners=align_corners"


def calls(draw: Draw) -> Iterator[Call]:
    def sample() -> Sample:
        grid = np.array(integers(draw, 24, -1500, 1500), np.float32).reshape(1, 3, 4, 2) / np.float32(997)
        settings = {"padding_mode": draw.choice(["zeros", "border", "reflection"]), "align_corners": draw.chance(0.5)}
        return {"x": distinct_values(draw, 1, 2, *integers(draw, 2, 1, 6)), "grid": grid, **settings}

    samples = drawn(sample, 24)
    for torch_mode, onnx_mode in ONNX_MODES.items():
        torch = f"grid_sample2d(grid=grid, mode={torch_mode!r}, {_REST})"
        onnx = f"onnx_grid_sample(grid=grid, mode={onnx_mode!r}, {_REST})"
        yield Call(torch, samples, [onnx], {}, f"F.grid_sample(x, grid, {torch_mode!r}, padding_mode, align_corners)")
        yield Call(onnx, samples, [torch])
