"""Ops and dtypes by the names that people type."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from opconform.conformance.core.errors import unknown
from opconform.oracle import DTYPES, OPS, DType, Op

_ALIASES = {
    **dict.fromkeys(["half", "fp16", "f16"], "float16"),
    **dict.fromkeys(["bf16", "bfloat"], "bfloat16"),
    **dict.fromkeys(["float", "single", "fp32", "f32"], "float32"),
    **dict.fromkeys(["double", "fp64", "f64"], "float64"),
    **dict.fromkeys(["e4m3", "e4m3fn", "fp8_e4m3", "f8_e4m3", "fp8_e4m3fn", "float8e4m3fn"], "float8_e4m3fn"),
    **dict.fromkeys(["e5m2", "fp8_e5m2", "f8_e5m2", "float8e5m2"], "float8_e5m2"),
    **dict.fromkeys(["cfloat", "c64"], "complex64"),
    **dict.fromkeys(["cdouble", "c128"], "complex128"),
    **dict.fromkeys(["bool_", "boolean"], "bool"),
    "long": "int64",
    "short": "int16",
    # i8 and u8 are left out: they are 8 bits to safetensors, and 8 bytes to NumPy.
    **{f"{kind[0]}{width}": f"{kind}{width}" for kind in ("int", "uint") for width in (16, 32, 64)},
}


def dtype_named(name: object) -> DType:
    """Takes a spelling such as `fp16`, `FLOAT32` or `torch.half`, or a library's dtype object."""
    text = str(getattr(name, "__name__", name)).strip().lower()
    text = re.sub(r"^(torch|numpy|np|jnp|tf|cupy|ml_dtypes)\.", "", text)
    if (found := DTYPES.get(_ALIASES.get(text, text))) is None:
        raise unknown("dtype", name, DTYPES)
    return found


def op_named(name: object, ops: Mapping[str, Op] = OPS) -> Op:
    if (found := ops.get(str(name).strip().lower())) is None:
        raise unknown("op", name, ops)
    return found


def ops_matching(patterns: Iterable[str]) -> list[Op]:
    """Returns the ops that any name or glob selects, in the oracle's order."""
    chosen: set[Op] = set()
    for pattern in patterns:
        chosen.update([op for name, op in OPS.items() if fnmatchcase(name, pattern)] or [op_named(pattern)])
    return [op for op in OPS.values() if op in chosen]
