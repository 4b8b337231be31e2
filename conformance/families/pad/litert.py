"""Pads as LiteRT operators."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from opconform.conformance.backends.frameworks import Ints, fill_array
from opconform.conformance.backends.frameworks.litert import Call, operator_call
from opconform.conformance.core.arrays import Array


def tf_pad(input: Array, paddings: list[Ints], constant_values: float) -> Call:
    if repr(constant_values) == "0":
        return operator_call("PAD", "PadOptions", input, np.array(paddings, np.int32))
    fill = fill_array(constant_values, input.dtype).reshape(1)
    return operator_call("PADV2", "PadV2Options", input, np.array(paddings, np.int32), fill)


def tf_mirror_pad(input: Array, paddings: list[Ints], mode: str) -> Call:
    amounts = np.array(paddings, np.int32)
    return operator_call("MIRROR_PAD", "MirrorPadOptions", input, amounts, mode=getattr(schema.MirrorPadMode, mode))
