"""Reads ATen's softmax, norms, activations and fused attention as calls of our forward ops."""

from collections.abc import Mapping, Sequence
from typing import Any

from opconform.conformance.verify.load.aten import AtenCall, arguments_of, op_name
from opconform.oracle import BUILT_IN_OPS

_OURS = {name: name for name in ("softmax", "log_softmax", "cumsum", "gelu", "silu")}
_OURS |= {"native_layer_norm": "layer_norm", "native_group_norm": "group_norm", "fused_rms_norm": "rms_norm"}
_OURS |= {
    f"scaled_dot_product_{kernel}": "scaled_dot_product_attention"
    for kernel in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
}


def formula_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> AtenCall | None:
    if (name := _OURS.get(op_name(function))) is None:
        return None
    given = arguments_of(function, args, kwargs)
    if given.get("dropout_p") or given.get("half_to_float") or given.get("dtype"):
        return None
    renamed = {"input": given.get("self"), "num_groups": given.get("group"), "attn_mask": given.get("attn_bias")}
    if "key" in given:
        renamed["enable_gqa"] = given["key"].shape[-3] != given["query"].shape[-3]
    call = AtenCall.of(BUILT_IN_OPS[name], renamed | given)
    return call if call.tensors[0].is_floating_point() else None
