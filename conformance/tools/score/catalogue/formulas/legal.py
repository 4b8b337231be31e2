"""Correct kernels that differ in legal ways, and narrow ones that say so."""

import math
from functools import partial

import numpy as np

from . import algorithms, arithmetic, declarations
from .arithmetic import storing
from .entries import correct
from .kernels import ATTENTION


def _both_ways(*ops: str) -> list[str]:
    return [op + suffix for op in ops for suffix in ("", "_backward")]


_SOFTMAXES = _both_ways("softmax", "log_softmax")
_REDUCTIONS = _both_ways("reduce_sum", "reduce_mean", "reduce_var", "cumsum")
_NORMS = _both_ways("layer_norm", "rms_norm", "group_norm")
_VARIANCES = _both_ways("reduce_var", "layer_norm", "group_norm")
_ACTIVATIONS = _both_ways("gelu", "silu")
_ATTENTIONS = _both_ways(ATTENTION)

correct("plain-softmax", _SOFTMAXES, "One pass finds the maximum, one sums the exponentials, and one divides.")
correct("plain-reductions", _REDUCTIONS, "Sums are NumPy's, a variance takes two passes, and a scan is sequential.")
correct("plain-norms", _NORMS, "The variance takes two passes, and rows are centred before they are scaled.")
correct("plain-activations", _ACTIVATIONS, "The library's erf, tanh and exp are used.")
correct("plain-attention", _ATTENTIONS, "All the scores are worked out, then their softmax, and then the output.")
correct(
    "sequential-sums",
    ["softmax", "reduce_sum", "reduce_var", "layer_norm", "rms_norm_backward"],
    "The terms of a sum are added one by one, in float32 or float64.",
    total=arithmetic.sequential_sum,
)
correct(
    "pairwise-sums",
    ["log_softmax", "reduce_mean", "group_norm", *_both_ways("cumsum")],
    "Sums are binary trees, and a scan doubles its reach at each step.",
    total=arithmetic.pairwise_sum,
    running_sum=algorithms.doubling_scan,
)
correct(
    "blocked-sums",
    ["reduce_sum", "rms_norm", "layer_norm_backward", "softmax_backward", "cumsum"],
    "Sums are taken in 32 lanes, and a scan in blocks of 32.",
    total=arithmetic.lane_sum,
    running_sum=algorithms.blocked_scan,
)
correct(
    "in-double",
    ["softmax", "reduce_var", "group_norm_backward", "gelu", ATTENTION],
    "Everything is worked out in float64, and rounded once.",
    accumulator=lambda dtype: np.dtype(float),
)
correct(
    "online-softmax",
    _SOFTMAXES,
    "One pass over blocks of 128 keeps a running maximum, and rescales the sum.",
    normalizer=algorithms.online_normalizer,
)
correct(
    "exp2",
    ["softmax", "log_softmax_backward", "gelu_backward", ATTENTION],
    "An exponential is `exp2` of its argument times `log2(e)`.",
    exp=arithmetic.exp_by_exp2,
    from_logs=arithmetic.exp_by_exp2,
)
correct("welford", _VARIANCES, "Lanes run Welford's update, and are merged as a tree.", moments=algorithms.welford)
correct(
    "reciprocals",
    ["softmax", *_both_ways("reduce_mean", "reduce_var"), "layer_norm", ATTENTION],
    "Each division is a multiplication by a reciprocal.",
    divide=arithmetic.by_reciprocal,
    rstd=lambda variance, eps: np.sqrt(1 / (variance + eps)),
)
correct(
    "scale-and-shift",
    ["layer_norm", "rms_norm", "group_norm"],
    "The statistics, the weight and the bias are folded into `x * scale + shift`.",
    affine=algorithms.scale_and_shift,
)
correct(
    "from-stored-output",
    ["softmax_backward", "log_softmax_backward"],
    "The backward starts from the forward's output, as it was stored.",
    keep=storing("output"),
)
correct(
    "blockwise-attention",
    _ATTENTIONS,
    "Blocks of 64 keys round their probabilities to storage. The backward uses the stored output and log-sum-exp.",
    attend=algorithms.blockwise(),
    recompute=algorithms.from_stored_output,
    keep=storing("value weights"),
)
correct(
    "blockwise-attention-by-exp2",
    _ATTENTIONS,
    "The same uses `exp2` and reciprocals, and rounds the scores' gradients to storage for the tensor cores.",
    attend=algorithms.blockwise(block=16),
    recompute=algorithms.from_stored_output,
    keep=storing("value weights", "score gradients"),
    exp=arithmetic.exp_by_exp2,
    divide=arithmetic.by_reciprocal,
)
correct(
    "split-keys",
    [ATTENTION],
    "Four parts of the keys are attended to apart, and then merged.",
    attend=algorithms.split_keys,
)
correct(
    "scaled-operands",
    _ATTENTIONS,
    "The query and the key are each multiplied by the root of the scale.",
    scores=lambda q, k, scale: q * math.copysign(abs(scale) ** 0.5, scale) @ (k * abs(scale) ** 0.5).swapaxes(-1, -2),
)
correct(
    "from-exponentials",
    _ACTIVATIONS,
    "The tanh is `1 - 2 / (exp(2x) + 1)`, and the sigmoid comes from `exp(-abs(x))`.",
    tanh=arithmetic.tanh_by_exp,
    sigmoid=arithmetic.sigmoid_by_sign,
)
correct(
    "sigmoid-by-tanh",
    _both_ways("silu"),
    "The sigmoid is `(1 + tanh(x / 2)) / 2`.",
    sigmoid=lambda x: (1 + np.tanh(x / 2)) / 2,
)
correct(
    "polynomial-erf",
    _both_ways("gelu"),
    "Short of float64, erf is Abramowitz and Stegun's polynomial of five terms.",
    erf=arithmetic.polynomial_erf_in_float32,
)

correct(
    "declared-one-pass",
    _VARIANCES,
    "The variance is `mean(x * x) - mean(x) ** 2`, or 0 if that is negative.",
    declarations.ONE_PASS,
)
correct(
    "declared-one-pass-unclamped",
    ["reduce_var", "layer_norm"],
    "The variance is `mean(x * x) - mean(x) ** 2`, even if that is negative.",
    declarations.ONE_PASS,
    moments=partial(algorithms.one_pass_moments, least=-np.inf),
)
correct("declared-unshifted", [*_SOFTMAXES, ATTENTION], "No maximum is subtracted.", declarations.UNSHIFTED)
correct("declared-tanh-gelu", _both_ways("gelu"), "GELU is always the form by tanh.", declarations.TANH_GELU)
correct("declared-exact-gelu", _both_ways("gelu"), "GELU is always the form by erf.", declarations.EXACT_GELU)
correct(
    "declared-half-sums",
    ["softmax", "reduce_sum", "reduce_mean", "cumsum", "rms_norm", "layer_norm_backward"],
    "Sums are kept in the tensor's own dtype.",
    declarations.STORED_SUMS,
)
correct(
    "declared-half-intermediates",
    ["softmax", "layer_norm", "rms_norm", "silu", ATTENTION],
    "Exponentials, squares, reciprocal roots, normalized rows, gates and scores pass through the tensor's own dtype.",
    declarations.STORED_INTERMEDIATES,
)
