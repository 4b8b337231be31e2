"""Tensors that were dumped elsewhere: .npy, .npz, safetensors, .pt, ONNX's .pb, or raw bytes. Nothing is unpickled."""

import zipfile
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from opconform.conformance.arrays import Array, from_numpy, raw_type
from opconform.conformance.backends.libraries import torch_tensor
from opconform.conformance.errors import UsageError, first_line, unknown
from opconform.conformance.files import limits
from opconform.conformance.files.text import at, read_bytes
from opconform.conformance.names import dtype_named
from opconform.oracle import DType, Shape, Tensor

T = TypeVar("T")
_MOST_BYTES = 16 * limits.MOST_ELEMENTS


class Hints(NamedTuple):
    """What a file may not say of itself."""

    dtype: DType | None = None
    shape: Shape | None = None  # raw bytes of another size come back flat
    big_endian: bool = False


def read_dump(spec: str, role: str, hints: Hints) -> Tensor:
    """`spec` is FILE or FILE:KEY. In a file of several tensors, the key defaults to `role`."""
    name, _, key = (spec, "", "") if Path(spec).exists() or ":" not in spec else spec.rpartition(":")
    path = Path(name)
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    reader = _READERS.get(path.suffix.lower(), _raw)
    with at(path):
        try:
            return _reinterpreted(reader(path, key or role, bool(key), hints), hints.dtype)
        except UsageError:
            raise
        except ImportError as error:
            raise UsageError(f"reading it needs {error.name}, which is not installed") from None
        except Exception as error:  # each library has its own ways to say that a file is damaged
            raise UsageError(f"cannot be read: {first_line(error)}") from None


def _chosen(entries: Mapping[str, T], key: str, exactly: bool) -> T:
    if key in entries or (len(entries) == 1 and not exactly):
        return entries[key] if key in entries else next(iter(entries.values()))
    raise UsageError(f"{unknown('tensor', key, entries)}; name one as FILE:KEY")


def _reinterpreted(tensor: Tensor, dtype: DType | None) -> Tensor:
    """Formats without bfloat16 or float8 hold them as unsigned integers."""
    if dtype is None or dtype is tensor.dtype:
        return tensor
    if tensor.dtype.kind in ("uint", "int") and tensor.dtype.size == dtype.size:
        return Tensor(dtype, tensor.shape, tensor.data)
    return tensor


def _from_array(array: Array, hints: Hints) -> Tensor:
    limits.check_shape(array.shape)
    if array.dtype.kind == "V" and not array.dtype.names:
        if hints.dtype is None and array.itemsize != 2:
            raise UsageError("NumPy saved it without its dtype; give --dtype")
        dtype = hints.dtype or dtype_named("bfloat16")  # the only type of 2 bytes that NumPy saves as void
        return Tensor(dtype, array.shape, array.view(raw_type(dtype)).tobytes())
    return from_numpy(array)


def _from_stream(stream: Any, size: int, hints: Hints) -> Tensor:
    """Checks the header before anything is allocated."""
    version = np.lib.format.read_magic(stream)
    read_header: Any = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    limits.check_shape(shape)
    if dtype.hasobject or prod(shape) * dtype.itemsize > size:
        raise UsageError(
            "it holds Python objects" if dtype.hasobject else f"it is cut short for its shape {list(shape)}"
        )
    stream.seek(0)
    return _from_array(np.lib.format.read_array(stream, allow_pickle=False), hints)


def _npy(path: Path, key: str, exactly: bool, hints: Hints) -> Tensor:
    with path.open("rb") as stream:
        return _from_stream(stream, path.stat().st_size, hints)


def _npz(path: Path, key: str, exactly: bool, hints: Hints) -> Tensor:
    with zipfile.ZipFile(path) as archive:
        member = _chosen({each.filename.removesuffix(".npy"): each for each in archive.infolist()}, key, exactly)
        with archive.open(member) as stream:
            return _from_stream(stream, member.file_size, hints)


def _safetensors(path: Path, key: str, exactly: bool, hints: Hints) -> Tensor:
    import safetensors

    entry = _chosen(dict(safetensors.deserialize(read_bytes(path, _MOST_BYTES))), key, exactly)
    limits.check_shape(entry["shape"])
    return Tensor(
        dtype_named({"I8": "int8", "U8": "uint8"}.get(entry["dtype"], entry["dtype"])),
        tuple(entry["shape"]),
        bytes(entry["data"]),
    )


def _pt(path: Path, key: str, exactly: bool, hints: Hints) -> Tensor:
    import torch

    if torch.__version__ < "2.6":
        raise UsageError("before 2.6, torch cannot load it without running code from it")
    content = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(content, list | tuple):
        by_role = dict(zip(("output", "indices"), content, strict=False))
        content = by_role | {str(number): each for number, each in enumerate(content)}
    tensor = _chosen(content, key, exactly) if isinstance(content, Mapping) else content
    if not isinstance(tensor, torch.Tensor):
        raise UsageError(f"it holds a {type(tensor).__name__}, not a tensor")
    limits.check_shape(tensor.shape)
    return torch_tensor(tensor)


def _pb(path: Path, key: str, exactly: bool, hints: Hints) -> Tensor:
    import onnx

    proto = onnx.load_tensor_from_string(read_bytes(path, _MOST_BYTES))
    if proto.external_data:
        raise UsageError("its data is in another file")
    return _from_array(onnx.numpy_helper.to_array(proto), hints)


def _raw(path: Path, key: str, exactly: bool, hints: Hints) -> Tensor:
    if hints.dtype is None or hints.shape is None:
        raise UsageError("raw bytes need --dtype and --shape")
    data, dtype = read_bytes(path, _MOST_BYTES), hints.dtype
    count, spare = divmod(len(data), dtype.size)
    if spare:
        raise UsageError(f"its {len(data):,} bytes are not a whole number of {dtype} elements")
    if hints.big_endian:
        data = np.frombuffer(data, raw_type(dtype.part)).byteswap().tobytes()
    return Tensor(dtype, hints.shape if count == prod(hints.shape) else (count,), data)


_READERS: dict[str, Callable[[Path, str, bool, Hints], Tensor]] = {
    ".npy": _npy,
    ".npz": _npz,
    ".safetensors": _safetensors,
    ".pt": _pt,
    ".pth": _pt,
    ".pb": _pb,
}
