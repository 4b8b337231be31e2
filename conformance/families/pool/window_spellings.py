"""What the equivalents of all ops with a sliding window share."""

from opconform.conformance.formats.spellings import Sample, integers
from opconform.conformance.generate.draw import Draw

PADS_OF_SAME = (
    "total = maximum((ceil(input_size / stride) - 1) * stride + {span} - input_size, 0); "
    "top, left = total // 2; bottom, right = total - total // 2"
)
TF_PADDINGS = {
    "even": "paddings=[[0, 0], *zip(padding, padding), [0, 0]]",
    "uneven": "paddings=[[0, 0], [top, bottom], [left, right], [0, 0]]",
    "longer": "paddings=[[0, 0], *zip(padding, padding + extra), [0, 0]]",
}


def window_sample(draw: Draw, rank: int) -> Sample:
    """Draws a sliding window. Many have no padding, or keep the size, since some spellings agree only there."""
    kernel, stride = integers(draw, rank, 1, 4), integers(draw, rank, 1, 3)
    padding = [draw.integer(0, n // 2) for n in kernel]
    style = draw.choice(["any", "any", "unpadded", "size-keeping"])
    if style == "unpadded":
        padding = [0] * rank
    elif style == "size-keeping":
        padding = integers(draw, rank, 0, 2)
        kernel, stride = [2 * n + 1 for n in padding], [1] * rank
    ends = [draw.integer(0, n - 1) for n in kernel] if style == "any" else padding
    sides = {"top": padding[0], "left": padding[-1], "bottom": ends[0], "right": ends[-1]}
    dilation = draw.choice([[1] * rank, integers(draw, rank, 1, 2)])
    return {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation, **sides}
