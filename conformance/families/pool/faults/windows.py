"""Faults in where a pool's windows lie, in their divisors and in the numbering of their winners, each as a rule."""

from opconform.conformance.diagnose.fault_models.model import defined_in
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.oracle import Op
from opconform.oracle.registry import family_of

_MAXIMA = """
dilation-off-grid: a dilated window is clamped to the edge, off its grid
    i = max(origin, 0) + j * dilation; inside = inside and i < origin + span
window-shifted: a window that overhangs the start is shifted inside, not cut
    origin = max(origin, 0)
last-tap-dropped: the last tap of each axis is left out
    taps = max(kernel - 1, 1)
"""
_ROW_MAJOR = "term = i * later(in)"
_FRAMES = f"""
index-whole-tensor: indices count across the whole tensor
    index = (n * C + c) * prod(in) + sum(term)
index-per-sample: indices count across the channels of a sample
    {_ROW_MAJOR}; index = c * prod(in) + sum(term)
    index = c * prod(in) + sum(term)
index-channels-last: indices count in NHWC order, channels included
    {_ROW_MAJOR}; index = sum(term) * C + c
index-per-plane: indices count within one plane, as in PyTorch
    {_ROW_MAJOR}; index = sum(term)
    index = sum(term)
"""
_INDICES = f"""
index-in-window: indices count within the window
    index = sum(j * later(kernel))
index-in-padded: indices count within the padded plane
    index = sum((i + before) * later(before + in + after))
index-column-major: indices count column-major
    index = sum(i * earlier(in))
index-wraps: indices wrap, as they are held in too narrow an integer
    {_ROW_MAJOR}; index = (sum(term) + 128) % 256 - 128
    {_ROW_MAJOR}; index = sum(term) % 256
    {_ROW_MAJOR}; index = (sum(term) + 32768) % 65536 - 32768
    {_ROW_MAJOR}; index = sum(term) % 65536
"""
# A mean stops where its padding does, even if that is negative, and is 0 if it has no tap.
_MEAN = "inside = inside and (i < in + after or not averages); count = max(count, 1)"
_EXTRA = f"""
extra-ceil-window: ceil_mode keeps a last window that starts past the input
    out = ceil((in + before + after - span) / stride) + 1 if ceil_mode else out; {_MEAN}; empty = anything
"""
_OVERHANG = "origin = origin - max((out - 1) * stride + span - before - in - after, 0) // 2; padded = kernel"
_ROUNDED_UP = "min(ceil((in - span) / stride) + 1, ceil(in / stride))"
_AUTOMATIC = f"""
same-odd-pad-misplaced: SAME puts its odd pad at the wrong end
    leading = padding - leading; {_MEAN}
same-pads-half-the-kernel: SAME pads half the kernel at the start, whatever the size and the stride
    leading = (span - 1) // 2; after = padding - (padding + same_lower) // 2; {_MEAN}
    leading = span // 2; after = padding - (padding + same_lower) // 2; {_MEAN}
same-pads-only-the-end: SAME puts all of its padding at the end
    leading = 0; {_MEAN}
same-pads-negative: where the stride is longer than the window, SAME's padding goes below 0 and crops the start
    padding = (covering - 1) * stride + span - in; leading = trunc((padding + same_lower) / 2); {_MEAN}
    padding = (covering - 1) * stride + span - in; {_MEAN}
same-size-rounded-down: SAME gives `n / stride` windows rounded down, not up
    out = max(in // stride, 1) if covering else out; {_MEAN}
overhang-at-both-ends: what ceil_mode adds is shared between the two ends of an axis
    {_OVERHANG}; {_MEAN}
    {_OVERHANG}; count = count if total(inside) or not ceil_mode else 0
valid-size-rounded-up: VALID keeps a last window that does not fit, as ceil_mode would
    fitting = {_ROUNDED_UP}; {_MEAN}
    fitting = {_ROUNDED_UP} if ceil_mode else fitting; {_MEAN}
"""
_UNDILATED = "(covering - 1) * stride + kernel - in"
_RECOUNTED = "out = max((in + padding - span + (stride - 1) * ceil_mode) // stride + 1, 0)"
_RECOUNTED += "; out = out - (ceil_mode and (out - 1) * stride >= in + leading)"
_OF_ONNX = f"""
same-ignores-dilation: SAME works out its padding as if there were no dilation
    padding = {_UNDILATED}; leading = trunc((padding + same_lower) / 2); {_RECOUNTED}; {_MEAN}
    padding = {_UNDILATED}; leading = trunc((padding + same_lower) / 2); {_MEAN}
    padding = max({_UNDILATED}, 0); {_RECOUNTED}; {_MEAN}
    padding = max({_UNDILATED}, 0); {_MEAN}
    leading = (max({_UNDILATED}, 0) + same_lower) // 2; {_MEAN}
same-lower-floors: SAME_LOWER rounds the number of windows down, and then pads as SAME_UPPER does
    covering = in // stride if same_lower else covering; leading = padding // 2; {_MEAN}; \
padding = (covering - 1) * stride + span - in if same_lower else padding
"""
_OVERHANG_COUNTS = """
divisor-counts-overhang: the divisor is always the whole window, even what ceil_mode adds past the padding
    padded = kernel
    count = override if override else kernel
"""
_DIVISORS = """
divisor-counts-one-side: the divisor counts the padding on one side only
    padded = total(i < in)
    count = override if override else total(i < in)
    padded = total(0 <= i < in + after)
    count = override if override else total(0 <= i < in + after)
windows-not-moved-by-padding: the windows lie as if there were no padding, though the divisors are right
    inside = i + before < in; read = i + before; count = count if override or count_include_pad else total(0 <= i < in)
not-divided: the sum is not divided
    count = 1
divisor-of-one-axis: the divisor counts along one axis only
    count = 1 if axis else count
    count = count if axis == sum(1) - 1 else 1
"""
_SOME_TAP = "start = min(start, in - 1); end = min(max(end, start + 1), in)"
_ADAPTIVE = f"""
divisor-of-usual-window: every adaptive window is divided by the same size
    count = ceil(in / out) if averages else count
    count = max(in // out, 1) if averages else count
adaptive-as-fixed: the windows have one size and one stride, as in a plain pool
    start = o * (in // out); end = in - (out - 1 - o) * (in // out); {_SOME_TAP}
adaptive-end-floored: a window's end is rounded down, so windows never overlap
    end = (o + 1) * in // out; {_SOME_TAP}
adaptive-end-past: a window's end is one past the floor, which is too far where the size divides
    end = (o + 1) * in // out + 1; {_SOME_TAP}
adaptive-in-float32: the windows' ends are found in float32, not in integers
    start = floor(f32(o * f32(in / out))); end = ceil(f32((o + 1) * f32(in / out))); {_SOME_TAP}
"""


def _has_indices(op: Op) -> bool:
    return op.index_result is not None


def _averages(op: Op) -> bool:
    return op.weighs and family_of(op) == "pool"


FAULT_MODELS = Table()
FAULT_MODELS.add_rules(lambda op: op.combines == "max" and op.parameter("window") is not None, _MAXIMA)
FAULT_MODELS.add_rules(_has_indices, _FRAMES, local=False, about_indices=True)
FAULT_MODELS.add_rules(_has_indices, _INDICES, about_indices=True)
FAULT_MODELS.add_rules(defined_in("torch.max_pool", "onnx.pool", backward=False), _EXTRA)
FAULT_MODELS.add_rules(defined_in("onnx.pool", "tf.pool"), _AUTOMATIC)
FAULT_MODELS.add_rules(defined_in("onnx.pool"), _OF_ONNX)
FAULT_MODELS.add_rules(defined_in("torch.avg_pool"), _OVERHANG_COUNTS)
_COUNTS_PADDING = "divisor-counts-padding: the divisor counts the padding\n    count = kernel"
FAULT_MODELS.add_rules(lambda op: _averages(op) and op.dialect == "tf", _COUNTS_PADDING)
FAULT_MODELS.add_rules(_averages, _DIVISORS)
FAULT_MODELS.add_rules(lambda op: defined_in("torch.adaptive_pool")(op) and not op.index_operand, _ADAPTIVE)
