"""Faults in softmax and log-softmax."""

from functools import partial

import numpy as np

from ..mistakes import forcing
from ..steps import F32, Array, same
from . import declarations
from . import mistakes as m
from .algorithms import online_normalizer
from .arithmetic import no_maximum, padded, sum_in_storage
from .entries import fault
from .steps import FormulaSteps, maximum_and_sum, row_maximum


def _last_block_unshifted(steps: FormulaSteps, rows: Array) -> tuple[Array, Array]:
    maximum, last = row_maximum(rows), (rows.shape[-1] - 1) // 32 * 32
    return maximum, steps.sum(np.exp(rows[:, :last] - maximum)) + steps.sum(np.exp(rows[:, last:]))


def _merged_lanes(steps: FormulaSteps, rows: Array) -> tuple[Array, Array]:
    """Merges a lane for each element with the first idle lane, whose maximum is still -inf."""
    maximum, total = maximum_and_sum(steps, rows)
    idle = row_maximum(rows[:, :0])
    return maximum, total + 0 * np.exp(idle - idle)


def _slices_apart(steps: FormulaSteps, rows: Array) -> tuple[Array, Array]:
    starts, maximum = range(0, rows.shape[-1], 32), row_maximum(rows)
    maxima = np.maximum.reduceat(rows, starts, -1)
    sums = np.add.reduceat(np.exp(rows - np.repeat(maxima, 32, -1)[:, : rows.shape[-1]]), starts, -1)
    return maximum, steps.sum(sums * np.exp(maxima - maximum))


def _cubic_exp(x: Array) -> Array:
    """Reduces the range by powers of two, and then stops the series after its cubic term."""
    powers = np.rint(np.clip(x, -200, 200) / np.log(F32(2)))
    r = np.clip(x, -200, 200) - powers * np.log(F32(2))
    return (1 + r * (1 + r * (1 / 2 + r / 6))) * np.exp2(powers)


# The maximum.
fault(
    "softmax-unshifted",
    "softmax",
    "",
    "No maximum is subtracted before the exponentials.",
    "dotnet/machinelearning/issues/3648",
    causes="maximum-not-subtracted",
    maximum=no_maximum,
)
fault(
    "softmax-maximum-from-zero",
    "softmax",
    "outer-axis",
    "The running maximum starts at 0, so a row of very negative logits underflows.",
    "FluxML/NNlib.jl/pull/43",
    causes="maximum-starts-at-zero",
    maximum=lambda rows: np.maximum(row_maximum(rows), 0),
)
fault(
    "log-softmax-maximum-from-flt-min",
    "log_softmax",
    "float32",
    "The running maximum starts at the least positive normal number, not at the lowest number.",
    "mit-han-lab/tinyengine/issues/107",
    causes="maximum-starts-at-zero",
    maximum=lambda rows: np.maximum(row_maximum(rows), np.finfo(F32).tiny),
)
fault(
    "softmax-maximum-of-first-block",
    "softmax",
    "over-256",
    "The maximum is taken over the first 256 logits only, so a much larger one after them overflows.",
    causes="masked-logit-gives-nan maximum-of-a-part",
    maximum=lambda rows: row_maximum(rows[:, :256]),
)
fault(
    "softmax-last-block-unshifted",
    "softmax",
    "outer-axis over-32",
    "The last block of 32 enters the sum without the maximum subtracted.",
    "tenstorrent/tt-metal/issues/51278",
    normalizer=_last_block_unshifted,
)
fault(
    "online-softmax-masked-block",
    "softmax",
    "over-128",
    "An online softmax subtracts -inf from -inf where the first 128 logits are all masked, and gives NaN.",
    "flagos-ai/FlagGems/pull/330",
    causes="masked-logit-gives-nan",
    normalizer=partial(online_normalizer, shift_of=same),
)
fault(
    "online-softmax-sum-not-rescaled",
    "log_softmax",
    "over-512",
    "An online softmax in blocks of 512 does not rescale its sum when the maximum grows.",
    causes=["sum-not-rescaled 512 in log_softmax(input)"],
    normalizer=partial(online_normalizer, block=512, rescale=same),
)
fault(
    "log-softmax-idle-lanes",
    "log_softmax",
    "last-axis under-32",
    "A lane that gets no logit works out `exp(-inf - -inf)`, so rows shorter than 32 are all NaN.",
    "gabrieldemarmiesse/torch-mojo-backend/pull/319",
    normalizer=_merged_lanes,
)
fault(
    "softmax-masked-slice",
    "softmax",
    "last-axis over-64",
    "Each slice of 32 is shifted by its own maximum, so one that is all -inf makes its row NaN.",
    "flashinfer-ai/flashinfer/pull/1178",
    causes="masked-logit-gives-nan",
    normalizer=_slices_apart,
)

# The sum.
fault(
    "softmax-padding-counted",
    "softmax",
    "last-axis over-32",
    "A row is padded to a multiple of 32 with logits of 0, which enter the maximum and the sum.",
    "tenstorrent/tt-metal/issues/4599",
    causes=["padding-counted 32 in softmax(input)"],
    normalizer=lambda steps, rows: maximum_and_sum(steps, padded(rows, 32)),
)
fault(
    "softmax-tail-not-summed",
    "softmax",
    "over-1024",
    "The sum leaves out the logits after the last whole block of 256.",
    causes=["tail-left-out 256 in softmax(input)"],
    total=m.sum_without_tail(256),
)
fault(
    "softmax-half-sum",
    "softmax",
    "half",
    "The running sum of exponentials is kept in the tensor's own 16 bits.",
    causes="additions-in-storage",
    total=sum_in_storage,
)
fault(
    "softmax-guarded-division",
    "softmax",
    "float64",
    "1e-9 is added to the sum of exponentials.",
    causes="sum-plus-epsilon",
    divide=lambda exponentials, total: exponentials / (total + 1e-9),
)

# The exponential and the logarithm.
fault(
    "softmax-exponent-clamped",
    "softmax",
    "float32",
    "A logit is raised to at least 64 below the maximum, so that a masked one gives 1.6e-28 and not 0.",
    exp=lambda x: np.exp(np.maximum(x, -64)),
)
fault(
    "softmax-cubic-exp",
    "softmax",
    "float32 last-axis",
    "The exponential is a cubic after range reduction, and is up to 8e-4 off.",
    exp=_cubic_exp,
)
fault(
    "softmax-expf-for-double",
    "softmax",
    "float64",
    "The exponentials are worked out in float32.",
    causes="steps-in-float32",
    exp=m.through_float32(np.exp),
)
fault(
    "log-of-softmax",
    "log_softmax",
    "",
    "The logarithm is taken of the probabilities, so that those that underflow give -inf.",
    "tracel-ai/burn/issues/315",
    log_weights=lambda rows, maximum, total: np.log(np.exp(rows - maximum) / total),
)
fault(
    "log-softmax-without-log",
    "log_softmax",
    "last-axis",
    "The probabilities are returned, and not their logarithms.",
    "huggingface/candle/pull/3975",
    causes=["computed-as softmax(input) in log_softmax(input)"],
    log_weights=lambda rows, maximum, total: np.exp(rows - maximum) / total,
)

# Axes and layouts.
fault(
    "softmax-over-last-axis",
    "softmax",
    "rank-over-3 outer-axis",
    "The last axis is used, whatever `dim` is.",
    "webonnx/wonnx/pull/82",
    causes=["along the last axis in softmax(input)"],
    params=forcing(dim=-1),
)
fault(
    "softmax-over-trailing-axes",
    "log_softmax",
    "outer-axis",
    "A row is all the axes from `dim` on, as in ONNX before opset 13.",
    "onnx/onnx/pull/2879",
    causes=["along its axis and all later ones in log_softmax(input)"],
    axes=lambda axes, rank: list(range(axes[0], rank)),
)
fault(
    "softmax-row-stride-ignored",
    "softmax",
    "strided-x",
    "The stride between the input's rows is taken to be a row's length.",
    load=m.only("x", m.with_packed_rows),
)

# The backward.
fault(
    "softmax-backward-rows-floored",
    "softmax_backward",
    "rows-over-32",
    "The rows after the last whole tile of 32 rows are left as zeros.",
    "tenstorrent/tt-metal/pull/53218",
    causes="tail-columns-skipped",
    written=m.zeros_past_whole_blocks(32, 0),
)
fault(
    "softmax-backward-first-block",
    "softmax_backward",
    "over-1024",
    "The sum of `g * y` covers only a row's first 1,024 elements.",
    causes=["first-block-only 1024 in sum(grad_output * y)"],
    row_dot=lambda steps, terms: steps.sum(terms[:, :1024]),
)
fault(
    "softmax-backward-gradient-misread",
    "softmax_backward",
    "strided-gradient",
    "The output's gradient is read as if it were contiguous.",
    causes="strides-ignored",
    load=m.only("gradient", m.as_contiguous),
)
fault(
    "log-softmax-backward-no-exp",
    "log_softmax_backward",
    "outer-axis",
    "The output takes the place of its exponential in `g - exp(y) * sum(g)`.",
    causes=["computed-as y in exp(y)"],
    from_logs=same,
)
fault(
    "log-softmax-backward-half-sum",
    "log_softmax_backward",
    "bfloat16",
    "The running sum of the output's gradient is kept in bfloat16.",
    causes="additions-in-storage steps-in-storage",
    row_dot=lambda steps, terms: sum_in_storage(terms, steps.storage),
)
fault(
    "log-softmax-backward-gradient-misread",
    "log_softmax_backward",
    "strided-gradient",
    "The output's gradient is read as if it were contiguous.",
    "torch/nn/issues/832",
    causes="strides-ignored",
    load=m.only("gradient", m.as_contiguous),
)
fault(
    "softmax-backward-input-misread",
    "softmax_backward",
    "strided-x",
    "The tensor that was saved by the forward is read as if it were contiguous.",
    "pytorch/pytorch/pull/139740",
    causes="strides-ignored",
    load=m.only("x", m.as_contiguous),
)

# Under a declaration.
fault(
    "declared-unshifted-tail",
    "softmax",
    "over-64",
    "An unshifted softmax leaves the logits after the last whole vector of 8 out of its sum.",
    causes=["tail-left-out 8 in softmax(input)"],
    declared=declarations.UNSHIFTED,
    total=m.sum_without_tail(8),
)
