"""Faults in GELU and SiLU."""

import numpy as np

from ..mistakes import forcing
from ..steps import Array
from . import declarations
from . import mistakes as m
from .arithmetic import polynomial_erf
from .entries import fault


def _tanh_as_quotient(x: Array) -> Array:
    return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)


def _sigmoid_as_quotient(x: Array) -> Array:
    return np.exp(x) / (1 + np.exp(x))


# GELU.
fault(
    "gelu-tanh-for-exact",
    "gelu",
    "exact",
    "The form by tanh is used where the exact one is asked for.",
    "AlexanderLutsenko/nobuco/pull/9",
    causes="gelu-by-tanh",
    params=forcing(approximate="tanh"),
)
fault(
    "gelu-exact-for-tanh",
    "gelu",
    "tanh float32",
    "The exact form is used where the one by tanh is asked for.",
    causes="gelu-by-erf",
    params=forcing(approximate="none"),
)
fault(
    "gelu-by-sigmoid",
    "gelu",
    "tanh half",
    "The gate is `sigmoid(1.702 * x)`.",
    gate=lambda gate, x: 1 / (1 + np.exp(-1.702 * x)),
)
fault(
    "gelu-tanh-overflows",
    "gelu",
    "tanh",
    "The tanh is `(exp(2u) - 1) / (exp(2u) + 1)`, which is NaN once the exponential overflows.",
    "pytorch/pytorch/pull/186286",
    causes="tanh-overflows",
    tanh=_tanh_as_quotient,
)
fault(
    "gelu-tail-cut",
    "gelu",
    "bfloat16",
    "The output is 0 for inputs below -2.5.",
    "tenstorrent/tt-metal/issues/5578",
    gate=lambda gate, x: np.where(x < -2.5, 0, gate),
)
fault(
    "gelu-coefficient-mistyped",
    "gelu",
    "tanh",
    "The cubic's coefficient is 0.04715, and not 0.044715.",
    causes=["constant 0.04715 in 0.044715"],
    cubic=0.04715,
)
fault(
    "gelu-polynomial-for-double",
    "gelu",
    "exact float64",
    "A polynomial that is within 1.5e-7 of erf is used for float64 too.",
    causes="steps-in-float32",
    erf=polynomial_erf,
)
fault(
    "gelu-backward-exact-for-tanh",
    "gelu_backward",
    "tanh",
    "The backward is that of the exact form, whichever is asked for.",
    causes="gelu-by-erf",
    params=forcing(approximate="none"),
)
fault(
    "gelu-backward-divides-by-input",
    "gelu_backward",
    "exact",
    "The gate is recovered as `output / x`, which is NaN at 0.",
    "PaddlePaddle/Paddle/pull/14857",
    gate=lambda gate, x: x * gate / x,
)
fault(
    "gelu-backward-cubic-slope",
    "gelu_backward",
    "tanh",
    "The derivative of the cubic term lacks its factor of 3.",
    causes=["computed-as square(input) in 3 * square(input)"],
    cubic_slope=lambda x, cubic: 1 + cubic * x * x,
)
fault(
    "gelu-input-misread",
    "gelu",
    "strided-x",
    "The input is read as if it were contiguous.",
    "huggingface/kernels-community/issues/106",
    causes="strides-ignored",
    load=m.only("x", m.as_contiguous),
)

# SiLU.
fault(
    "silu-exp-overflows",
    "silu",
    "",
    "The sigmoid is `exp(x) / (1 + exp(x))`, which is NaN once the exponential overflows.",
    "clab/dynet/issues/1525",
    causes="sigmoid-overflows",
    sigmoid=_sigmoid_as_quotient,
)
fault(
    "silu-vector-tail",
    "silu",
    "half over-1024",
    "The elements after the last whole vector of 8 are left as zeros.",
    causes="tail-elements-skipped",
    written=m.zeros_past_whole_blocks(8, 0),
)
fault(
    "silu-input-clamped",
    "silu",
    "float32",
    "The sigmoid's argument is clamped to 10 either way.",
    causes=["clamped 10 in sigmoid(input)"],
    sigmoid=lambda x: 1 / (1 + np.exp(-np.clip(x, -10, 10))),
)
fault(
    "silu-backward-inf-over-inf",
    "silu_backward",
    "",
    "The sigmoid's slope is `exp(-x) / (1 + exp(-x)) ** 2`, which is NaN once the exponential overflows.",
    "trymirai/lalamo/pull/328",
    slope=lambda gate, gate_slope, x: gate + x * (np.exp(-x) / (1 + np.exp(-x)) ** 2),
)
fault(
    "silu-backward-gate-only",
    "silu_backward",
    "bfloat16",
    "The derivative is the sigmoid alone.",
    causes=["computed-as 1 in 1 + input * (1 - sigmoid(input))"],
    slope=lambda gate, gate_slope, x: gate,
)
fault(
    "silu-backward-gradient-misread",
    "silu_backward",
    "strided-gradient",
    "The output's gradient is read as if it were contiguous.",
    causes="strides-ignored",
    load=m.only("gradient", m.as_contiguous),
)
fault(
    "silu-row-stride-ignored",
    "silu",
    "strided-x",
    "The stride between the input's rows is taken to be a row's length.",
    "vllm-project/vllm/pull/3324",
    load=m.only("x", m.with_packed_rows),
)
fault(
    "silu-clipped-cubic",
    "silu",
    "float32 over-8",
    "The sigmoid's tanh is a cubic that is clipped to 1, which it reaches at an input of 1.74.",
    "1bit-MONSTER/1bit-MONSTER/issues/1350",
    sigmoid=lambda x: (1 + np.clip(x / 2 * (1 + 0.1834 * x * x / 4), -1, 1)) / 2,
)

# Under a declaration.
fault(
    "declared-tanh-gelu-no-cubic",
    "gelu",
    "",
    "A GELU that is always the form by tanh lacks the cubic term.",
    declared=declarations.TANH_GELU,
    cubic=0.0,
)
