"""Matrix products, norms, attention and random draws."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch

from opconform.conformance.tracing.rules.table import Call, along, rule, unknown
from opconform.oracle.formulas import layers
from opconform.oracle.formulas.nodes import Axes, Node, constant, rewritten, rsqrt, stored, where
from opconform.oracle.precision import STORAGE, accumulator_for


@rule("matmul", "mm", "bmm", "mv", "dot")
def matmul(x: Node, other: Any = None, mat2: Any = None, vec: Any = None, tensor: Any = None) -> Node:
    y: Node = other or mat2 or vec or tensor
    return (x if len(x.shape) > 1 else x.reshape((1, *x.shape))) @ (y if len(y.shape) > 1 else along(y, 0, 2))


@rule()
def linear(x: Node, weight: Node, bias: Node | None, call: Call) -> Node:
    products = matmul(x, weight.transposed if len(weight.shape) > 1 else weight).reshape(call.shape)
    return call.stored(products) + bias if bias else products


@rule()
def addmm(x: Node, mat1: Node, mat2: Node, beta: float, alpha: float, call: Call) -> Node:
    products = call.stored(mat1 @ mat2)
    products = products if alpha == 1 else products * float(alpha)
    return products + (x if beta == 1 else call.stored(x * float(beta))) if beta else products


@rule()
def baddbmm(x: Node, batch1: Node, batch2: Node, beta: float, alpha: float, call: Call) -> Node:
    return addmm(x, batch1, batch2, beta, alpha, call)


def _normalized(
    x: Node, axes: Axes, eps: float, weight: Node | None, bias: Node | None, call: Call, centered: bool = True
) -> Node:
    affine = next((each.shape for each in (weight, bias) if each), ())
    return call.layer(layers.normalization(x, axes, eps, weight, bias, affine, centered=centered), x, weight, bias)


def _last_axes(x: Node, count: int) -> Axes:
    return tuple(range(len(x.shape) - count, len(x.shape)))


@rule()
def layer_norm(
    x: Node, normalized_shape: Sequence[int], weight: Node | None, bias: Node | None, eps: float, call: Call
) -> Node:
    return _normalized(x, _last_axes(x, len(normalized_shape)), eps, weight, bias, call)


@rule()
def rms_norm(x: Node, normalized_shape: Sequence[int], weight: Node | None, eps: float | None, call: Call) -> Node:
    eps = 2.0 ** (1 - accumulator_for(call.dtype).precision) if eps is None else eps
    return call.stored(_normalized(x, _last_axes(x, len(normalized_shape)), eps, weight, None, call, centered=False))


@rule()
def group_norm(x: Node, num_groups: int, weight: Node | None, bias: Node | None, eps: float, call: Call) -> Node:
    channels = (num_groups, x.shape[1] // num_groups)
    scale, shift = (each.reshape((*channels, 1)) if each else None for each in (weight, bias))
    return _normalized(x.reshape((x.shape[0], *channels, prod(x.shape[2:]))), (2, 3), eps, scale, shift, call)


def _moving_average(running: Node, statistic: Node, momentum: float) -> Node:
    """An instance norm has a statistic for each image, and takes their mean."""
    latest = statistic.mean((0,)) if statistic.shape[0] > 1 else statistic
    return running * (1.0 - momentum) + latest.reshape(running.shape) * float(momentum)


@rule("batch_norm", "instance_norm")
def batch_norm(
    x: Node,
    weight: Node | None,
    bias: Node | None,
    running_mean: Node | None,
    running_var: Node | None,
    momentum: float,
    eps: float,
    call: Call,
    training: bool = False,
    use_input_stats: bool = False,
) -> Node:
    rank = len(x.shape)
    scale, shift = (along(each, 1, rank) if each else None for each in (weight, bias))
    if training or use_input_stats:
        axes = (*([0] if training else []), *range(2, rank))
        if running_mean and running_var:
            variance = layers.variance(x, axes, correction=1).output
            call.writes["running_mean"] = _moving_average(running_mean, x.mean(axes), momentum)
            call.writes["running_var"] = _moving_average(running_var, variance, momentum)
        return _normalized(x, axes, eps, scale, shift, call)
    assert running_mean is not None
    assert running_var is not None
    result = (x - along(running_mean, 1, rank)) * rsqrt(along(running_var, 1, rank) + constant(eps).named("eps"))
    result = result * scale if scale else result
    return result + shift if shift else result


@rule()
def scaled_dot_product_attention(
    query: Node,
    key: Node,
    value: Node,
    attn_mask: Node | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    call: Call,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p:
        return unknown("attention with dropout", call.shape)
    mask = attn_mask
    if attn_mask and not call.given["attn_mask"].is_floating_point():
        mask = layers.additive_mask(attn_mask)
    if is_causal:
        causal = layers.causal_mask(query.shape[-2], key.shape[-2])
        mask = mask + causal if mask else causal
    layer = (layers.grouped_attention if enable_gqa else layers.attention)(query, key, value, mask, scale)

    def in_own_dtype(node: Node) -> Node | None:
        return stored(node.args[0], call.dtype.name) if (node.primitive, node.setting) == ("stored", STORAGE) else None

    (output,) = rewritten([layer.output], in_own_dtype)
    if attn_mask and mask is attn_mask:  # the layer's own backward gives a mask no gradient
        return output
    return call.layer(layer._replace(output=output), query, key, value)


def _draw_again(call: Call) -> Any:
    """Makes a random call again, with ones in place of each tensor."""

    def ones_like(each: Any) -> Any:
        if not isinstance(each, torch.Tensor):
            return each
        return torch.empty_strided(each.shape, each.stride(), dtype=each.dtype, device=each.device).fill_(1)

    schema = call.function._schema.arguments
    positional = [ones_like(call.given[each.name]) for each in schema if not each.kwarg_only]
    return call.function(*positional, **{each.name: call.given[each.name] for each in schema if each.kwarg_only})


@rule("dropout", "feature_dropout")
def dropout(x: Node, p: float, train: bool, call: Call) -> Node:
    if not train or not p:
        return x
    is_kept = call.drawn(lambda: _draw_again(call) != 0)
    return x * where(is_kept, call.scalar(1 / (1 - p) if p < 1 else 0), 0)


@rule("rand", "randn", "randint", "rand_like", "randn_like", "randint_like", "uniform", "exponential", kind="exact")
def random(_: Any, call: Call) -> Node:
    return call.drawn(lambda: _draw_again(call))


@rule("normal", "bernoulli", kind="exact")
def random_by_numbers(_: Any, call: Call, p: Any = None, mean: Any = None, std: Any = None) -> Any:
    """A draw whose distribution is given by a tensor has no rule."""
    is_by_numbers = all(isinstance(each, float) for each in ([p] if mean is None else [mean, std]))
    return random(_, call) if is_by_numbers else unknown(str(call.function.overloadpacket), call.shape)
