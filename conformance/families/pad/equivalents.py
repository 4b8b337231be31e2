"""The pads of each dialect, and what may mean the same in the others."""

from collections.abc import Iterator
from functools import partial

from opconform.conformance.formats.spellings import Call, Sample, distinct_values, drawn, integers
from opconform.conformance.generate.draw import Draw

_SIDES = (("left", "right"), ("top", "bottom"), ("front", "back"))  # the last axis first
_IN_TORCH = {"constant": "", "reflect": "reflection", "replicate": "replication", "circular": "circular"}
_IN_ONNX = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def calls(draw: Draw) -> Iterator[Call]:
    for rank in (1, 2, 3):
        sides = ", ".join(side for pair in _SIDES[:rank] for side in pair)
        regions = {
            "no pad is negative": f"min({sides}) >= 0",
            "no pad is negative, or longer than its axis": f"0 <= min({sides}) <= max({sides}) <= min(input_size)",
            "each pad is 0 or 1": f"{{{sides}}} <= {{0, 1}}",
        }
        samples = drawn(partial(_sample, draw, rank), 120)
        for mode in _IN_TORCH:
            torch, onnx, tf = _torch(mode, rank, sides), _onnx(mode, rank), _tf(mode, rank)
            text = f"F.pad(x, ({sides}), {'value=value' if mode == 'constant' else f'mode={mode!r}'})"
            if rank == 2 or mode != "constant":
                yield Call(torch, samples, [onnx, *tf], regions, text)
            if rank == 2:
                yield Call(onnx, samples, [torch, *tf], regions)
                yield from (Call(each, samples, [torch, onnx], regions) for each in tf)


def _sample(draw: Draw, rank: int) -> Sample:
    low, high = draw.choice([(0, 1), (0, 3), (0, 6), (-2, 3), (-4, 4)])
    pads = {side: draw.integer(low, high) for pair in _SIDES[:rank] for side in pair}
    return {"x": distinct_values(draw, 1, 2, *integers(draw, rank, 2, 5)), "value": 0.5, **pads}


def _torch(mode: str, rank: int, sides: str) -> str:
    if mode == "constant":
        return f"constant_pad_nd(pad=[{sides}], value=value)"
    return f"{_IN_TORCH[mode]}_pad{rank}d(padding=[{sides}])"


def _onnx(mode: str, rank: int) -> str:
    starts, ends = (", ".join(each) for each in zip(*reversed(_SIDES[:rank]), strict=True))
    how = "constant_value=value" if mode == "constant" else f"mode={_IN_ONNX[mode]!r}"
    return f"onnx_pad(pads=[0, 0, {starts}, 0, 0, {ends}], {how})"


def _tf(mode: str, rank: int) -> list[str]:
    pairs = ", ".join(f"[{start}, {end}]" for start, end in reversed(_SIDES[:rank]))
    paddings = f"paddings=[[0, 0], {pairs}, [0, 0]]"
    return {
        "constant": [f"tf_pad({paddings}, constant_values=value)"],
        "reflect": [f"tf_mirror_pad({paddings}, mode='REFLECT')"],
        "replicate": [f"tf_mirror_pad({paddings}, mode='SYMMETRIC')"],
        "circular": [],
    }[mode]
