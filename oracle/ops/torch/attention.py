"""Scaled dot-product attention."""

from opconform.oracle.formulas import layers
from opconform.oracle.formulas.defining import formula_op, plan_of_layer
from opconform.oracle.formulas.nodes import broadcast_shapes, operand
from opconform.oracle.op import constrained, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Plan
from opconform.oracle.signature import Operand
from opconform.oracle.tensor import Shape, Tensor


@constrained(
    C1="The query, the key and the value have at least two axes each, or three with `enable_gqa`.",
    C2="The query and the key have the same `E`.",
    C3="The key and the value have the same `S`.",
    C4="Their leading axes broadcast. With `enable_gqa`, the heads of the key and of the value divide the query's.",
    C5="The mask can be broadcast to the scores, which are `[batch..., L, S]`.",
    C6="No mask is given with `is_causal`.",
)
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    *,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Plan:
    """The output is `softmax(query @ key.T * scale + mask) @ value`, and `scale` is `1 / sqrt(E)` if not given.

    A bool mask adds 0 where it is true, and -inf where it is false. With `is_causal`, query `i` sees keys 0 to `i`,
    whatever the two lengths. A row whose keys are all masked, or that has none, gives zeros. An infinity or NaN in a
    masked key or value may reach the output or not.

    The heads are the last of the leading axes. With `enable_gqa`, head `h` of the query reads head
    `h // (query heads / key heads)` of the key, and likewise of the value.

    The backward takes all four tensors, and returns the gradients of the query, the key and the value.
    """
    shapes = query.shape, key.shape, value.shape
    require(min(map(len, shapes)) >= 2 + enable_gqa, "C1", shapes)
    require(query.shape[-1] == key.shape[-1], "C2", shapes)
    require(key.shape[-2] == value.shape[-2], "C3", shapes)
    batches = [shape[:-2] for shape in shapes]
    if enable_gqa:
        heads = query.shape[-3]
        require(all(each[-1] and heads % each[-1] == 0 for each in batches[1:]), "C4", shapes)
        batches = [(*each[:-1], heads) for each in batches]
    require(_broadcast(*batches) is not None, "C4", shapes)
    scores = (*broadcast_shapes(*batches[:2]), query.shape[-2], key.shape[-2])
    mask = layers.causal_mask(*scores[-2:]) if is_causal else None
    if attn_mask:
        require(_broadcast(attn_mask.shape, scores) == scores, "C5", f"{attn_mask.shape} for {scores}")
        require(not is_causal, "C6", "both")
        mask = operand("attn_mask", attn_mask.shape)
        mask = layers.additive_mask(mask) if attn_mask.dtype.kind == "bool" else mask
    q, k, v = map(operand, ("query", "key", "value"), shapes)
    layer = (layers.grouped_attention if enable_gqa else layers.attention)(q, k, v, mask, scale)
    return plan_of_layer(layer, layer.output.shape, query=query.shape, key=key.shape, value=value.shape)


def _broadcast(*shapes: Shape) -> Shape | None:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        return None


OPS = [
    formula_op(
        scaled_dot_product_attention,
        [
            Operand("query", "batch... L E"),
            Operand("key", "batch... S E"),
            Operand("value", "batch... S Ev"),
            Operand("attn_mask", "batch... L S", "mask", optional=True),
        ],
        Operand("output", "batch... L Ev"),
        Parameter("is_causal", "flag", "mode", default=False),
        Parameter("scale", "real", "coefficient", default=None),
        Parameter("enable_gqa", "flag", "mode", default=False),
    )
]
