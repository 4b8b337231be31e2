"""Faults in layer norm, RMS norm and group norm."""

from functools import partial
from math import prod

import numpy as np

from ..mistakes import forcing
from ..steps import Array, Step, finfo, same
from . import declarations
from . import mistakes as m
from .algorithms import one_pass_moments
from .arithmetic import padded, storing, sum_in_storage
from .entries import fault
from .steps import FormulaSteps, row_maximum, two_pass_moments


def _padding_centred(steps: FormulaSteps, rows: Array) -> tuple[Array, Array]:
    mean = steps.sum(rows) / rows.shape[-1]
    return mean, steps.sum(np.square(padded(rows, 64) - mean))


def _rescaled_before_eps(steps: FormulaSteps, rows: Array, mean: Array, rstd: Array, weight: Array, bias: int) -> Array:
    return rows / row_maximum(np.abs(rows)) * rstd * weight


def _mean_square_of_rescaled(steps: FormulaSteps, rows: Array, count: int) -> Array:
    return steps.sum(np.square(rows / row_maximum(np.abs(rows)))) / count


def _last_block_only(steps: FormulaSteps, terms: Array) -> Array:
    return steps.sum(terms[..., (terms.shape[-1] - 1) // 1024 * 1024 :])


def _summing(name: str, total: Step) -> Step:
    """Returns a step that takes the sums of one gradient, the weight's or the bias's, in another way."""
    return lambda steps, terms, own: total(terms, steps.storage) if own == name else steps.sum(terms)


def _weight_of_group(values: Array, groups: int, positions: int) -> Array:
    return np.repeat(values[:groups], len(values) // groups * positions).reshape(groups, -1)


def _shared_by_rows(steps: FormulaSteps, terms: Array) -> Array:
    sums = steps.sum(terms)
    return np.repeat(np.add.reduceat(sums, range(0, len(sums), 4)), 4, 0)[: len(sums)]


def _eps_outside(variance: Array, eps: float) -> Array:
    return 1 / (np.sqrt(variance) + eps)


# The statistics.
fault(
    "layer-norm-one-pass",
    "layer_norm",
    "float32",
    "The variance is `mean(x * x) - mean(x) ** 2`, or 0 if that is negative.",
    "tracel-ai/burn/issues/5607",
    causes="one-pass-variance",
    moments=one_pass_moments,
)
fault(
    "group-norm-one-pass",
    "group_norm",
    "channels-last",
    "The variance is `mean(x * x) - mean(x) ** 2`, which can be negative.",
    "tenstorrent/tt-metal/issues/45968",
    causes="one-pass-variance",
    moments=partial(one_pass_moments, least=-np.inf),
)
fault(
    "rms-norm-half-squares",
    "rms_norm",
    "float16",
    "Each square is rounded to float16, where it can overflow.",
    "pytorch/pytorch/pull/134106",
    causes=["rounded-to storage in square(input)"],
    keep=storing("squares"),
)
fault(
    "rms-norm-half-sum",
    "rms_norm",
    "float16",
    "The running sum of squares is kept in float16.",
    "nntrainer/nntrainer/issues/3935",
    causes="additions-in-storage",
    total=sum_in_storage,
)
fault(
    "rms-norm-rstd-stored",
    "rms_norm",
    "bfloat16",
    "The reciprocal root is rounded to bfloat16 before it scales the row.",
    "amd/IRON/pull/139",
    causes=["rounded-to storage in rsqrt(mean_square + eps)"],
    keep=storing("rstd"),
)
fault(
    "layer-norm-mean-stored",
    "layer_norm",
    "half",
    "The mean is rounded to the tensor's own 16 bits before it is subtracted.",
    causes="steps-in-storage",
    keep=storing("mean"),
)
fault(
    "layer-norm-unbiased",
    "layer_norm",
    "",
    "The variance divides by `n - 1`.",
    "LBANN/lbann/pull/2024",
    causes="variance-over-n-minus-1",
    count=lambda sizes: prod(sizes) - 1,
)
fault(
    "layer-norm-padding-centred",
    "layer_norm",
    "over-64",
    "The zeros that pad a row to a multiple of 64 have the mean subtracted, and enter the variance.",
    "triton-lang/triton/issues/9838",
    causes=["padding-counted 64 in squared_deviations(input)"],
    moments=_padding_centred,
)
fault(
    "rms-norm-tail-not-summed",
    "rms_norm",
    "over-1024",
    "The sum of squares leaves out the elements after the last whole vector of 8.",
    causes=["tail-left-out 8 in mean(square(input))"],
    total=m.sum_without_tail(8),
)
fault(
    "rms-norm-counts-last-axis",
    "rms_norm",
    "several-axes",
    "The sum of squares is divided by the size of the last axis alone.",
    causes=["divisor-of-last-axis 1 in mean(square(input))"],
    count=lambda sizes: sizes[-1],
)
fault(
    "rms-norm-as-variance",
    "rms_norm",
    "no-weight",
    "The root is that of the variance, and not of the mean square.",
    causes="variance-for-mean-square",
    mean_square=lambda steps, rows, count: two_pass_moments(steps, rows)[1] / count,
)
fault(
    "layer-norm-half-squares",
    "layer_norm",
    "float16",
    "Each squared distance from the mean is rounded to float16, where it can overflow.",
    "xlite-dev/LeetCUDA/pull/335",
    causes="squares-in-storage",
    keep=storing("squares"),
)
fault(
    "group-norm-over-whole-sample",
    "group_norm",
    "several-groups",
    "The statistics are those of the whole sample, and not of each group.",
    "brainpy/BrainPy/issues/765",
    causes=["along every axis but the first in mean(input) & squared_deviations(input)"],
    params=forcing(num_groups=1),
)

# Epsilon.
fault(
    "layer-norm-eps-outside",
    "layer_norm",
    "",
    "`eps` is added after the root.",
    "codertimo/BERT-pytorch/issues/30",
    causes="eps-outside-root",
    rstd=_eps_outside,
)
fault(
    "layer-norm-eps-as-floor",
    "layer_norm",
    "float64",
    "The variance is raised to at least `eps`, which is not added.",
    causes=["computed-as maximum(variance, eps) in variance + eps"],
    rstd=lambda variance, eps: 1 / np.sqrt(np.maximum(variance, eps)),
)
fault(
    "rms-norm-eps-fixed",
    "rms_norm",
    "",
    "`eps` is always 1e-6.",
    "NVIDIA/cutlass/pull/1112",
    causes=["constant 1e-06 in eps"],
    params=forcing(eps=1e-6),
)
fault(
    "group-norm-eps-fixed",
    "group_norm",
    "float32",
    "`eps` is always 1e-6.",
    "ggml-org/llama.cpp/pull/8818",
    causes=["constant 1e-06 in eps"],
    params=forcing(eps=1e-6),
)
fault(
    "rms-norm-eps-raised",
    "rms_norm",
    "float16",
    "`eps` is raised to at least 1e-4, so that it survives in float16.",
    "nntrainer/nntrainer/pull/4318",
    causes=["constant 0.0001 in eps"],
    rstd=lambda variance, eps: 1 / np.sqrt(variance + max(eps, 1e-4)),
)
fault(
    "rms-norm-eps-after-rescale",
    "rms_norm",
    "",
    "A row is divided by its largest magnitude first, and `eps` is not. A row of zeros gives NaN.",
    "apple/coremltools/pull/2822",
    mean_square=_mean_square_of_rescaled,
    affine=_rescaled_before_eps,
)
fault(
    "rms-norm-eps-of-storage",
    "rms_norm",
    "half no-eps",
    "The default `eps` is that of the tensor's own dtype, and not of float32.",
    "pytorch/pytorch/pull/173039",
    causes="eps-of-the-dtype",
    default_eps=lambda dtype: float(finfo(dtype).eps),
)

# The weight, the bias and layouts.
fault(
    "rms-norm-one-plus-weight",
    "rms_norm",
    "bfloat16",
    "The row is scaled by `1 + weight`.",
    causes="weight-plus-one",
    load=m.only("weight", lambda weight: weight.astype(np.float32) + 1),
)
fault(
    "layer-norm-bias-before-weight",
    "layer_norm",
    "several-axes",
    "The bias is added before the weight multiplies.",
    causes="bias-before-weight",
    affine=lambda steps, rows, mean, rstd, weight, bias: ((rows - mean) * rstd + bias) * weight,
)
fault(
    "layer-norm-bias-needs-weight",
    "layer_norm",
    "no-weight",
    "The bias is left out when there is no weight.",
    causes="bias-ignored",
    load=m.only("bias", np.zeros_like),
)
fault(
    "layer-norm-weight-misread",
    "layer_norm",
    "strided-weight",
    "The weight is read as if it were contiguous.",
    causes="strides-ignored",
    load=m.only("weight", m.as_contiguous),
)
fault(
    "group-norm-weight-by-group",
    "group_norm",
    "several-groups",
    "The weight and the bias are indexed by the group, and not by the channel.",
    "onnx/onnx/issues/5466",
    causes="affine-by-group",
    per_element=_weight_of_group,
)
fault(
    "group-norm-channels-last-misread",
    "group_norm",
    "channels-last",
    "A channels-last input is read as if it were contiguous.",
    causes="strides-ignored",
    load=m.only("x", m.as_contiguous),
)
fault(
    "rms-norm-row-stride-ignored",
    "rms_norm",
    "strided-x",
    "The stride between the input's rows is taken to be a row's length.",
    "vllm-project/vllm/pull/28103",
    load=m.only("x", m.with_packed_rows),
)
fault(
    "layer-norm-last-stride-ignored",
    "layer_norm",
    "strided-x",
    "The stride along the input's last axis is taken to be 1.",
    "ModelTC/LightLLM/issues/1467",
    causes="inner-stride-ignored",
    load=m.only("x", m.with_unit_last_stride),
)

# The backward.
fault(
    "layer-norm-backward-mean-twice",
    "layer_norm_backward",
    "",
    "The mean of `g * weight` is subtracted twice.",
    "tenstorrent/tt-metal/pull/53215",
    projection=lambda h, normalized, mean_h, mean_product: h - 2 * mean_h - normalized * mean_product,
)
fault(
    "layer-norm-backward-last-block",
    "layer_norm_backward",
    "over-1024",
    "Only the last block of 1,024 enters the mean of `g * weight * xhat`.",
    "tenstorrent/tt-metal/pull/53215",
    causes=["last-block-only 1024 in mean(h * xhat)"],
    row_dot=_last_block_only,
)
fault(
    "layer-norm-backward-rows-share-sum",
    "layer_norm_backward",
    "rows-over-32",
    "The sum of `g * weight * xhat` is taken over a whole block of 4 rows, and not over each row.",
    "flagos-ai/FlagGems/pull/59",
    row_dot=_shared_by_rows,
)
fault(
    "layer-norm-backward-half-bias-sum",
    "layer_norm_backward",
    "bfloat16",
    "The running sum for the bias's gradient is kept in bfloat16.",
    "karpathy/llm.c/pull/476",
    causes="additions-in-storage",
    channel_sum=_summing("bias", sum_in_storage),
)
fault(
    "layer-norm-backward-weight-of-input",
    "layer_norm_backward",
    "several-axes",
    "The weight's gradient sums `g * x`, and not `g * xhat`.",
    causes=["computed-as grad_output * input in grad_output * xhat"],
    weight_terms=lambda gradient, normalized, rows: gradient * rows,
)
fault(
    "rms-norm-backward-rows-dropped",
    "rms_norm_backward",
    "rows-over-128",
    "The weight's gradient leaves out the rows after the last whole block of 16 rows.",
    causes=["tail-left-out 16 in sum(grad_output * xhat)"],
    channel_sum=_summing("weight", m.sum_without_tail(16)),
)
fault(
    "rms-norm-backward-constant-root",
    "rms_norm_backward",
    "half",
    "The root counts as a constant, so the input's gradient lacks its second term.",
    causes=["computed-as h in h - xhat * mean(h * xhat)"],
    projection=same,
)
fault(
    "rms-norm-backward-eps-left-out",
    "rms_norm_backward",
    "",
    "The backward works out the root again without `eps`.",
    causes="eps-ignored",
    params=forcing(eps=0.0),
)
fault(
    "group-norm-backward-counts-one-row",
    "group_norm_backward",
    "rank-over-3",
    "A group's count is its channels times the last axis, so the other spatial axes are not counted.",
    "linkedin/Liger-Kernel/issues/1375",
    count=lambda sizes: sizes[0] * sizes[-1],
)
fault(
    "group-norm-backward-groups-share-sum",
    "group_norm_backward",
    "several-groups",
    "The mean of `g * weight * xhat` is taken over the whole sample, and not over each group.",
    "state-spaces/mamba/pull/547",
    causes=["along every axis but the first in mean(h * xhat)"],
    row_dot=lambda steps, terms: steps.sum(terms).mean(1, keepdims=True),
)
fault(
    "group-norm-backward-weight-left-out",
    "group_norm_backward",
    "channels-last",
    "The input's gradient is worked out as if the weight were all ones.",
    causes="weight-ignored",
    weighted=same,
)
fault(
    "group-norm-backward-gradient-misread",
    "group_norm_backward",
    "strided-gradient",
    "The output's gradient is read as if it were contiguous.",
    "pytorch/pytorch/issues/92166",
    causes="strides-ignored",
    load=m.only("gradient", m.as_contiguous),
)
fault(
    "rms-norm-backward-half-weight-sum",
    "rms_norm_backward",
    "bfloat16",
    "The running sum for the weight's gradient is kept in bfloat16.",
    "linkedin/Liger-Kernel/pull/950",
    causes="additions-in-storage",
    channel_sum=_summing("weight", sum_in_storage),
)
fault(
    "layer-norm-backward-statistics-stored",
    "layer_norm_backward",
    "half",
    "The mean and the reciprocal root are saved in the tensor's own 16 bits.",
    "flagos-ai/FlagGems/pull/221",
    causes="steps-in-storage",
    keep=storing("mean", "rstd"),
)

# Under a declaration.
fault(
    "declared-one-pass-eps-outside",
    "group_norm",
    "",
    "A norm with a one-pass variance adds `eps` after the root.",
    causes="eps-outside-root",
    declared=declarations.ONE_PASS,
    rstd=_eps_outside,
)
fault(
    "declared-half-intermediates-count",
    "rms_norm",
    "half",
    "A norm with intermediates in 16 bits divides its sum of squares by `n - 1`.",
    causes="variance-over-n-minus-1",
    declared=declarations.STORED_INTERMEDIATES,
    count=lambda sizes: prod(sizes) - 1,
)
fault(
    "declared-one-pass-half-sums",
    "layer_norm",
    "float16",
    "A norm that declares only a one-pass variance keeps its running sums in float16 too.",
    "microsoft/onnxruntime/pull/29043",
    causes="additions-in-storage steps-in-storage",
    declared=declarations.ONE_PASS,
    total=sum_in_storage,
)
