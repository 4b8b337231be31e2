"""Faults in attention."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..mistakes import forcing
from ..steps import F32, Array, Step, finfo, same
from . import declarations
from . import mistakes as m
from .algorithms import blockwise, from_stored_output, split_keys
from .arithmetic import no_maximum, padded, stored, storing
from .entries import fault
from .kernels import ATTENTION
from .steps import FormulaSteps, attention_weights

_BACKWARD = f"{ATTENTION}_backward"


def _from_bottom_right(queries: int, keys: int) -> Array:
    return np.tri(queries, keys, keys - queries, dtype=bool)


def _one_key_ahead(queries: int, keys: int) -> Array:
    return np.tri(queries, keys, 1, dtype=bool)


def _causal_by_blocks(queries: int, keys: int) -> Array:
    """Masks inside the first block of 64 queries, and after that only skips whole blocks."""
    rows, columns = np.ogrid[:queries, :keys]
    return np.where(rows < 64, columns <= rows, columns // 64 <= rows // 64)


def _attending_to_padding(steps: FormulaSteps, scores: Array, value: Array) -> Array:
    return attention_weights(steps, padded(scores, 64))[..., : scores.shape[-1]] @ value


def _attending_to_first(count: Step) -> Step:
    """Returns a step that reads only the first `count(queries, keys)` keys."""

    def attend(steps: FormulaSteps, scores: Array, value: Array) -> Array:
        keys = count(*scores.shape[-2:])
        return attention_weights(steps, scores[..., :keys]) @ value[..., :keys, :]

    return attend


def _first_along(axis: int, mask: Array) -> Array:
    return mask.take([0], axis) if mask.ndim >= -axis and mask.size else mask


def _lowest_for_false(mask: Array, dtype: Any) -> Array:
    return np.where(mask, 0, finfo(dtype).min.astype(float if dtype.itemsize == 8 else F32))


def _nan_as_masked(steps: FormulaSteps, scores: Array, value: Array) -> Array:
    return attention_weights(steps, np.where(np.isnan(scores), -np.inf, scores)) @ value


# Masks.
fault(
    "causal-from-bottom-right",
    ATTENTION,
    "causal unequal-lengths",
    "The causal mask aligns the last query with the last key.",
    "pytorch/executorch/issues/22426",
    causes="causal-from-the-end",
    causal=_from_bottom_right,
)
fault(
    "causal-without-diagonal",
    ATTENTION,
    "causal half",
    "A query does not see the key at its own position.",
    causes="causal-hides-own",
    causal=lambda queries, keys: np.tri(queries, keys, -1, dtype=bool),
)
fault(
    "causal-by-whole-blocks",
    ATTENTION,
    "causal over-64",
    "After the first 64 queries, a query sees all of the block of 64 keys that holds its own position.",
    causes="causal-by-blocks",
    causal=_causal_by_blocks,
)
fault(
    "bool-mask-added",
    ATTENTION,
    "bool-mask",
    "A bool mask is added to the scores as 0 and 1.",
    "huggingface/diffusers/issues/14342",
    causes="mask-added-as-number",
    mask_bias=lambda mask, dtype: mask.astype(F32),
)
fault(
    "bool-mask-finite",
    ATTENTION,
    "bool-mask",
    "False adds the dtype's lowest number, so a wholly masked row averages the values and is not zeros.",
    "huggingface/diffusers/pull/14349",
    causes="masked-row-gives-mean mask-is-finite",
    mask_bias=_lowest_for_false,
)
fault(
    "masked-row-is-nan",
    ATTENTION,
    "bool-mask",
    "A row whose keys are all masked gives NaN.",
    "pytorch/pytorch/issues/103963",
    causes="masked-row-gives-nan",
    shift=same,
)
fault(
    "masked-first-block-is-nan",
    ATTENTION,
    "additive-mask over-32",
    "A blockwise kernel subtracts -inf from -inf where a row's first 32 keys are all masked, and gives NaN.",
    "pytorch/pytorch/issues/109517",
    causes="masked-logit-gives-nan",
    attend=blockwise(block=32),
    shift=same,
)
fault(
    "mask-not-in-base-two",
    ATTENTION,
    "additive-mask",
    "The scores are scaled by `log2(e)` for `exp2` and the mask is not, so it counts `log(2)` times.",
    "meta-pytorch/segment-anything-fast/pull/71",
    causes="mask-in-base-2",
    mask_bias=lambda mask, dtype: mask * math.log(2),
)
fault(
    "mask-of-first-head",
    ATTENTION,
    "grouped",
    "Every head reads the mask of the first head.",
    load=m.only("mask", partial(_first_along, -3)),
)
fault(
    "mask-of-first-query",
    ATTENTION,
    "bool-mask fewer-queries",
    "Every query reads the mask's first row, as if it were a mask of keys.",
    load=m.only("mask", partial(_first_along, -2)),
)
fault(
    "mask-misread",
    ATTENTION,
    "strided-mask",
    "The mask is read as if it were contiguous.",
    causes="strides-ignored",
    load=m.only("mask", m.as_contiguous),
)
fault(
    "mask-dropped-on-whole-tiles",
    ATTENTION,
    "causal keys-by-32",
    "The causal mask is left out when the keys fill whole tiles of 32.",
    "bledden/triton-msl/pull/7",
    causes="as-is-causal-false",
    params=forcing(is_causal=False),
)
fault(
    "masked-row-divides-by-zero",
    ATTENTION,
    "additive-mask",
    "A row whose keys are all masked divides 0 by 0.",
    "ml-explore/mlx/pull/2608",
    causes="masked-row-gives-nan",
    denominator=same,
)

# Keys and heads.
fault(
    "padded-keys-counted",
    ATTENTION,
    "unmasked over-64",
    "Keys of zeros that pad the last block of 64 are not masked, and take a share of the softmax.",
    "NVIDIA/TensorRT-LLM/pull/18111",
    causes=["padding-counted 64 in softmax(logits)"],
    attend=_attending_to_padding,
)
fault(
    "key-tail-dropped",
    ATTENTION,
    "over-128",
    "The keys after the last whole block of 32 are left out.",
    causes=["tail-hidden 32 in softmax(logits)"],
    attend=_attending_to_first(lambda queries, keys: keys // 32 * 32),
)
fault(
    "keys-counted-by-queries",
    ATTENTION,
    "unmasked fewer-queries",
    "The loop over keys ends at the number of queries.",
    "jax-ml/jax/issues/24491",
    attend=_attending_to_first(lambda queries, keys: queries),
)
fault(
    "query-tail-unwritten",
    ATTENTION,
    "rows-over-32",
    "The queries after the last whole block of 16 are left as zeros.",
    causes="tail-rows-skipped",
    written=m.zeros_past_whole_blocks(16, -2),
)
fault(
    "heads-tiled",
    ATTENTION,
    "grouped",
    "Query head `h` reads head `h % key heads`.",
    "ekzhang/jax-js/pull/180",
    causes="heads-by-remainder",
    head_of=lambda heads, own: np.arange(heads) % own,
)
fault(
    "heads-divided-by-key-heads",
    ATTENTION,
    "grouped",
    "Query head `h` reads head `h // key heads`, or the last if there is no such head.",
    "PSAL-POSTECH/ONNXim/pull/34",
    head_of=lambda heads, own: np.minimum(np.arange(heads) // own, own - 1),
)
fault(
    "value-row-stride-ignored",
    ATTENTION,
    "strided-value",
    "The stride between the value's rows is taken to be a row's length.",
    load=m.only("value", m.with_packed_rows),
)
fault(
    "feature-tail-dropped",
    ATTENTION,
    "features-over-32",
    "The scores leave out the features after the last whole block of 32.",
    causes=["tail-left-out 32 in query @ key.T"],
    scores=lambda q, k, scale: m.whole_blocks(q, 32) @ m.whole_blocks(k, 32).swapaxes(-1, -2) * scale,
)
fault(
    "first-64-features",
    ATTENTION,
    "features-over-32",
    "The scores read only the first 64 features.",
    "triton-lang/triton/issues/621",
    causes=["first-block-only 64 in query @ key.T"],
    scores=lambda q, k, scale: q[..., :64] @ k[..., :64].swapaxes(-1, -2) * scale,
)

# The scale and the softmax.
fault(
    "scale-ignored",
    ATTENTION,
    "own-scale",
    "The default scale is used, whatever is given.",
    "llvm/torch-mlir/pull/4419",
    params=forcing(scale=None),
)
fault(
    "scale-from-value",
    ATTENTION,
    "unequal-features",
    "The default scale comes from the value's features, and not from the query's.",
    causes="scale-of-values",
    default_scale=lambda query, value: 1 / math.sqrt(max(value.shape[-1], 1)),
)
fault(
    "attention-unshifted",
    ATTENTION,
    "float32",
    "No maximum is subtracted from the scores.",
    causes="maximum-not-subtracted",
    maximum=no_maximum,
)
fault(
    "scores-stored",
    ATTENTION,
    "half",
    "The scaled scores are rounded to the tensor's own 16 bits before the softmax.",
    "mlc-ai/mlc-llm/pull/1638",
    causes=["rounded-to storage in query @ key.T * scale"],
    keep=storing("scores"),
)
fault(
    "output-not-rescaled",
    ATTENTION,
    "over-64",
    "A blockwise kernel rescales its sum when the maximum grows, but not its output. Blocks have 64 keys.",
    causes=["terms-not-rescaled 64 in softmax(logits)"],
    attend=blockwise(rescale=same),
)
fault(
    "output-accumulated-in-half",
    ATTENTION,
    "bfloat16 over-256",
    "A blockwise kernel rounds its running output to bfloat16 after each block of 16 keys.",
    "ggml-org/llama.cpp/issues/28124",
    attend=blockwise(block=16, carry=stored),
)
fault(
    "split-keys-not-rescaled",
    ATTENTION,
    "one-query over-32",
    "Four parts of the keys are weighed by their own sums, with no regard to their maxima.",
    attend=partial(split_keys, share=lambda rescaled, total: total),
)
fault(
    "nan-score-as-masked",
    ATTENTION,
    "",
    "A score that is NaN counts as masked, so a query that holds NaN gives zeros.",
    causes="nan-row-gives-zeros",
    attend=_nan_as_masked,
)
fault(
    "product-stored-before-scale",
    ATTENTION,
    "float16",
    "The product of the query and the key is rounded to float16, where it can overflow, before it is scaled.",
    "philipturner/metal-flash-attention/issues/8",
    causes=["rounded-to storage in query @ key.T"],
    scores=lambda q, k, scale: stored(q @ k.swapaxes(-1, -2), np.float16) * scale,
)
fault(
    "default-scale-zero",
    ATTENTION,
    "",
    "The default scale is 0, so each row averages the values that it sees.",
    "SKaiNET-developers/SKaiNET/issues/860",
    causes="scale-zero",
    default_scale=lambda query, value: 0,
)

# The backward.
fault(
    "attention-backward-one-head",
    _BACKWARD,
    "grouped",
    "The gradients of a key and a value come from the last query head that shares them, and are not summed.",
    "marin-community/levanter/pull/449",
    causes=["last-block-only 1 in sum(grad_scores.T @ query) & sum(p.T @ grad_output)"],
    over_heads=lambda gradients: gradients[..., -1:, :, :].sum(-3),
)
fault(
    "attention-backward-value-features",
    _BACKWARD,
    "unequal-features",
    "The gradient of the probabilities reads only as many of the value's features as the query has.",
    "XunhaoLai/native-sparse-attention-triton/issues/27",
    value_dot=lambda gradient, value, features: gradient[..., :features] @ value[..., :features].swapaxes(-1, -2),
)
fault(
    "attention-backward-key-unscaled",
    _BACKWARD,
    "own-scale",
    "The key's gradient is not multiplied by the scale.",
    causes=["computed-as p * (grad_output @ value.T - delta) in p * (grad_output @ value.T - delta) * scale"],
    gradient_scales=lambda scale: (scale, 1),
)
fault(
    "attention-backward-no-delta",
    _BACKWARD,
    "causal",
    "The scores' gradient is `p * dp`, with no `sum(p * dp)` subtracted.",
    causes=["computed-as grad_output @ value.T in grad_output @ value.T - delta"],
    row_dot=lambda steps, terms: 0,
)
fault(
    "attention-backward-mask-ignored",
    _BACKWARD,
    "additive-mask",
    "The probabilities are worked out again without the mask.",
    causes="mask-ignored",
    load=m.only("mask", np.zeros_like),
)
fault(
    "attention-backward-causal-ahead",
    _BACKWARD,
    "causal",
    "The backward lets each query see one key more than the forward does.",
    causes="causal-sees-next",
    causal=_one_key_ahead,
)
fault(
    "attention-backward-query-tail",
    _BACKWARD,
    "rows-over-32",
    "The gradients of the key and the value leave out the queries after the last whole block of 32.",
    causes=["tail-left-out 32 in grad_scores.T @ query & p.T @ grad_output"],
    over_queries=lambda left, right: (
        m.whole_blocks(left.swapaxes(-1, -2), 32) @ right[..., : right.shape[-2] // 32 * 32, :]
    ),
)
fault(
    "attention-backward-masked-row",
    _BACKWARD,
    "bool-mask",
    "A row whose keys are all masked gives NaN probabilities, which reach the gradients.",
    "pytorch/pytorch/issues/103749",
    causes="masked-row-gives-nan",
    shift=same,
)
fault(
    "attention-backward-log-sum-stored",
    _BACKWARD,
    "half",
    "The log-sum-exp is stored in the tensor's own 16 bits.",
    causes="steps-in-storage",
    recompute=from_stored_output,
    keep=storing("log-sum-exp"),
)
fault(
    "attention-backward-gradient-misread",
    _BACKWARD,
    "strided-gradient",
    "The output's gradient is read as if it were contiguous.",
    "Dao-AILab/flash-attention/issues/355",
    causes="strides-ignored",
    load=m.only("gradient", m.as_contiguous),
)

# Under a declaration.
fault(
    "declared-half-scores-causal-ahead",
    ATTENTION,
    "causal half",
    "A kernel with scores in 16 bits lets each query see one key too many.",
    causes="causal-sees-next",
    declared=declarations.STORED_INTERMEDIATES,
    causal=_one_key_ahead,
)
