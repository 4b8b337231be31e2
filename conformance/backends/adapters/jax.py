"""JAX. Gradients come from `jax.vjp`. Each shape compiles, so it has a per-shape plan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from opconform.conformance.backends.frameworks.jax import Array
from opconform.conformance.core.families import spellings

ARRAYS = "jax"
SHAPES = 36
TIMEOUT = 30
DOMAIN: dict[str, Any] = {"invalid": False, "elements": {"max": 2**26}}  # JAX's constraints are not the oracle's
DOMAIN["*_pad?d*"] = {"padding": {"min": 0}}  # as for jnp.pad; a shape that is refused would be wasted
# It resizes by multiplying with a whole matrix for each axis.
DOMAIN["upsample_[blt]*"] = {"spatial": {"max": 2048}, "output_size": {"max": 2048}}
# XLA multiplies by the zeros that it pads with or puts between groups, so its time grows with the square of these.
DOMAIN["conv*"] = {"max(weight.shape[2:])": {"max": 1024}, "groups": {"max": 1024}}
DOMAIN |= {glob: {"rank": {"min": 1}} for glob in ("*softmax*", "cumsum*", "reduce_*")}  # A scalar has no axis.
DOMAIN["layer_norm"] = {"weight.given": False, "bias.given": False}
# Its attention broadcasts no batch, and its values have as many features as its keys.
DOMAIN["scaled_dot_*"] = {
    "equal(key.shape,value.shape)": True,
    "either": [{"rank": 3}, {"rank": 4, "equal(query.shape[0],key.shape[0])": True}],
}
# jax.image.resize multiplies by a dense matrix of weights along each axis.
PRECISION: dict[str, Any] = {
    "upsample_*": {"weights": "storage", "intermediates": "storage", "subnormals": "flush", "non_finite": "plane"}
}
# A product is stored before its bias is added, and XLA flushes subnormals on a CPU.
PRECISION |= {glob: {"intermediates": "storage", "subnormals": "flush"} for glob in ("conv?d", "conv_*d", "linear")}
PRECISION |= {glob: {"subnormals": "flush"} for glob in ("conv*", "linear*", "matmul*")}
PRECISION["conv_transpose*_backward"] = {"non_finite": "plane"}  # The input is dilated and padded with zeros.
_FORMULAS = "*softmax*", "cumsum*", "reduce_*", "layer_norm", "gelu*", "silu*", "scaled_dot_*"
PRECISION |= {glob: {"subnormals": "flush"} for glob in _FORMULAS}
# `jax.nn` composes these of steps in the operands' dtype. A scan adds in that dtype, as does a broadcast's gradient.
for _glob in ("*softmax*", "layer_norm", "gelu*", "silu*"):
    PRECISION[_glob]["intermediates"] = "storage"
PRECISION |= {glob: {"accumulate": "storage", "subnormals": "flush"} for glob in ("*softmax_backward", "cumsum*")}
PRECISION["layer_norm"]["variance"] = "one-pass"  # as `standardize` documents
PRECISION["scaled_dot_product_*"] = {"float64": {"accumulate": "float32"}}  # Its softmax is always in float32.
UNSUPPORTED = {
    "*_to_*": "JAX has no space-to-batch",
    "upsample_nearest?d*": "jax.image.resize samples pixel centres, which is nearest-exact",
    "upsample_bicubic2d": "its cubic has a coefficient of -0.5, which is bicubic2d_aa's",
    "max_pool*_backward": "JAX finds the maxima again, and takes no indices",
}
_latest: dict[str, Any] = {}  # the last call's code, for the cases with other values that follow


def jitted(function: Callable[..., Array], *arrays: Array, **params: Any) -> Array:
    """Compiles the whole call once for its shape, where op by op there would be many compilations."""
    call = repr((function, params))
    if call not in _latest:
        _latest.clear()
        _latest[call] = jax.jit(partial(function, **params))
    return _latest[call](*arrays)


WRAPPER = jitted
globals().update(spellings("jax"))
