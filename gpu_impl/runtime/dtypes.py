"""The dtypes that the kernels take, and their names in the CUDA source."""

ITEMSIZES = {
    **dict.fromkeys(["bool", "int8", "uint8", "float8_e4m3fn", "float8_e5m2"], 1),
    **dict.fromkeys(["int16", "uint16", "float16", "bfloat16"], 2),
    **dict.fromkeys(["int32", "uint32", "float32"], 4),
    **dict.fromkeys(["int64", "uint64", "float64", "complex64"], 8),
    "complex128": 16,
}
FLOATS = {
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "float",
    "float64": "double",
}
COMPLEX_PARTS = {"complex64": "float", "complex128": "double"}
WORDS = {1: "u8", 2: "u16", 4: "u32", 8: "u64", 16: "Pack<u64,2>"}


def number_type(dtype: str) -> str:
    return FLOATS.get(dtype) or f"{'i' if dtype.startswith('int') else 'u'}{8 * ITEMSIZES[dtype]}"
