"""The calls of each dialect that may mean what a rearrangement does."""

from collections.abc import Iterator

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.formats.respelling import Guess
from opconform.oracle.axes import Window


def guesses(case: Case) -> Iterator[Guess]:
    if case.op.sums:
        windows = [axis.form for axis in case.base.axes if isinstance(axis.form, Window)]
        kernel, stride, before, after, dilation = map(list, zip(*windows, strict=True))
        image = list(case.result_shape[-len(windows) :])
        own = {"kernel_size": kernel, "dilation": dilation, "padding": before, "stride": stride}
        yield "col2im", {"output_size": image, **own}
        attributes = {"block_shape": kernel, "strides": stride, "pads": before + after, "dilations": dilation}
        yield "onnx_col2im", {"image_shape": image, **attributes}
    elif isinstance(block := by_role(case, "block"), int):
        yield from (("pixel_shuffle", {"upscale_factor": block}), ("pixel_unshuffle", {"downscale_factor": block}))
        for name in ("depth_to_space", "space_to_depth"):
            yield from ((f"onnx_{name}", {"blocksize": block, "mode": mode}) for mode in ("DCR", "CRD"))
            yield f"tf_{name}", {"block_size": block}
