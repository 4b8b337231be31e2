"""Tensors dumped elsewhere: .npy, .npz, safetensors, .pt, ONNX's .pb, text or raw bytes. None is unpickled."""

import contextlib
import io
import re
import zipfile
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from opconform.conformance.core.arrays import Array, from_numpy, raw_type
from opconform.conformance.core.errors import UnstatedDType, UsageError, at, first_line, unknown
from opconform.conformance.core.interop import torch_tensor
from opconform.conformance.core.names import dtype_named
from opconform.conformance.formats import limits
from opconform.conformance.formats.text import read_bytes
from opconform.conformance.formats.text_dumps import SUFFIXES, read_text_dump
from opconform.oracle import DType, Shape, Tensor

T = TypeVar("T")
_MOST_BYTES = 16 * limits.MOST_ELEMENTS
_LONGEST_HEADER = 2**14
_VOIDS = {2: dtype_named("bfloat16")}  # the only type of 2 bytes that NumPy saves as void
# This matches the start of text, and of the files of NumPy, zip, gzip, HDF5, MATLAB, PNG and pickle.
_NOT_RAW = re.compile(
    rb"(\xef\xbb\xbf)?(?=.*\d)(?=.*[\s,;])[\s -~]+\Z|\xff\xfe([\s -~]\0)+\Z"
    rb"|\x93NUMPY|PK\x03\x04|\x1f\x8b\x08|\x89HDF|MATLAB |\x89PNG|\x80[\x04\x05]\x95",
    re.DOTALL,
)


class _NoSuchTensor(UsageError):
    pass


class Hints(NamedTuple):
    """The facts about a tensor that its file may lack."""

    dtype: DType | None = None
    shape: Shape | None = None  # raw bytes of another size come back flat
    big_endian: bool = False
    stated: bool = True  # the user gave the dtype; otherwise it is only the one that the op should give


def read_dump(spec: str, role: str, hints: Hints) -> Tensor:
    """Reads the tensor that `spec` names as FILE or FILE:KEY. In a file of several, the key defaults to `role`."""
    name, _, key = (spec, "", "") if Path(spec).exists() or ":" not in spec else spec.rpartition(":")
    path = Path(name)
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    reader = _READERS.get(path.suffix.lower(), _read_raw)
    with at(path):
        try:
            return _reinterpret(reader(path, key or role, bool(key), hints), hints)
        except (UsageError, MemoryError):
            raise
        except ImportError as error:
            raise UsageError(f"reading it needs {error.name}, which is not installed") from None
        except Exception as error:  # each library has its own ways to say that a file is damaged
            raise UsageError(f"cannot be read: {first_line(error)}") from None


def keys_in(path: Path) -> list[str]:
    """Returns the names of the tensors in an .npz file. Any other file, or a damaged one, has none."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return []
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]
    return []


def _select(entries: Mapping[str, T], key: str, key_given: bool) -> T:
    if key in entries:
        return entries[key]
    if len(entries) == 1 and not key_given:
        return next(iter(entries.values()))
    raise _NoSuchTensor(f"{unknown('tensor', key, entries)}; name one as FILE:KEY")


def read_beside(spec: str, role: str, hints: Hints) -> Tensor | None:
    """Returns the tensor of this name in the same file as `spec`, if that is a file of several and has one."""
    path = Path(spec if Path(spec).exists() else spec.rpartition(":")[0])
    if _READERS.get(path.suffix.lower()) not in (_read_npz, _read_safetensors, _read_pt):
        return None
    try:
        return read_dump(f"{path}:{role}", role, hints)
    except _NoSuchTensor:
        return None


def _reinterpret(tensor: Tensor, hints: Hints) -> Tensor:
    """Reads integers as bits of the hinted dtype, where the format lacks that dtype or the user has stated it."""
    dtype = hints.dtype
    if dtype is None or tensor.dtype.kind not in ("uint", "int") or tensor.dtype.size != dtype.size:
        return tensor
    lacking = dtype.name.startswith(("bfloat", "float8")) or (dtype.quantized and dtype.kind == tensor.dtype.kind)
    stated_bits = hints.stated and dtype.inexact
    return Tensor(dtype, tensor.shape, tensor.data) if lacking or stated_bits else tensor


def _from_array(array: Array, hints: Hints) -> Tensor:
    limits.check_shape(array.shape)
    if not issubclass(array.dtype.type, np.void) or array.dtype.names:
        return from_numpy(array)
    dtype = _VOIDS.get(array.itemsize) if hints.dtype is None or hints.dtype.size != array.itemsize else hints.dtype
    if dtype is None:
        raise UnstatedDType("NumPy saved it without its dtype; give --dtype")
    return Tensor(dtype, array.shape, array.tobytes())


def _from_stream(stream: Any, size: int, hints: Hints) -> Tensor:
    """Reads NumPy's format, and checks the header before anything is allocated."""
    start = stream.read(_LONGEST_HEADER)
    # NumPy saves float8_e5m2 as a float of one byte, and then cannot read that itself.
    is_e5m2 = re.search(rb"'descr': '[<>|]f1'", start.partition(b"\n")[0]) is not None
    header = io.BytesIO(start.replace(b"f1'", b"u1'", 1) if is_e5m2 else start)
    version = np.lib.format.read_magic(header)
    read_header: Any = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(header)
    limits.check_shape(shape)
    if dtype.hasobject:
        raise UsageError("it holds Python objects")
    if (length := prod(shape) * dtype.itemsize) > size - header.tell():
        raise UsageError(f"it is cut short for its shape {list(shape)}")
    stream.seek(header.tell())
    tensor = _from_array(np.ndarray(shape, dtype, stream.read(length), order="F" if fortran else "C"), hints)
    return Tensor(dtype_named("float8_e5m2"), tensor.shape, tensor.data) if is_e5m2 else tensor


def _read_npy(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    with path.open("rb") as stream:
        return _from_stream(stream, path.stat().st_size, hints)


def _read_npz(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    with zipfile.ZipFile(path) as archive:
        member = _select({each.filename.removesuffix(".npy"): each for each in archive.infolist()}, key, key_given)
        with archive.open(member) as stream:
            return _from_stream(stream, member.file_size, hints)


def _read_safetensors(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    import safetensors

    entry = _select(dict(safetensors.deserialize(read_bytes(path, _MOST_BYTES))), key, key_given)
    limits.check_shape(entry["shape"])
    dtype = dtype_named({"I8": "int8", "U8": "uint8"}.get(entry["dtype"], entry["dtype"]))
    return Tensor(dtype, tuple(entry["shape"]), bytes(entry["data"]))


def _read_pt(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    import torch

    if torch.__version__ < "2.6":
        raise UsageError("before 2.6, torch cannot load it without running code from it")
    content = torch.load(path, map_location="cpu", weights_only=True)
    if isinstance(content, list | tuple):
        by_role = dict(zip(("output", "indices"), content, strict=False))
        content = by_role | {str(number): each for number, each in enumerate(content)}
    tensor = _select(content if isinstance(content, Mapping) else {"output": content}, key, key_given)
    if not isinstance(tensor, torch.Tensor):
        raise UsageError(f"it holds a {type(tensor).__name__}, not a tensor")
    limits.check_shape(tensor.shape)
    return torch_tensor(tensor)


def _read_pb(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    import onnx

    proto = onnx.load_tensor_from_string(read_bytes(path, _MOST_BYTES))
    if proto.external_data:
        raise UsageError("its data is in another file")
    return _from_array(onnx.numpy_helper.to_array(proto), hints)


def _read_raw(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    if hints.dtype is None or hints.shape is None:
        raise UnstatedDType("raw bytes need --dtype and --shape")
    data, dtype = read_bytes(path, _MOST_BYTES), hints.dtype
    count, spare = divmod(len(data), dtype.size)
    # The size of a file of another format says nothing about the kernel.
    if len(data) != prod(hints.shape) * dtype.size and _NOT_RAW.match(data[:4096]):
        raise UsageError(f"it does not seem to be raw bytes; end its name as its format is: {', '.join(_READERS)}")
    if spare:
        raise UsageError(f"its {len(data):,} bytes are not a whole number of {dtype} elements")
    if hints.big_endian:
        data = np.frombuffer(data, raw_type(dtype.part)).byteswap().tobytes()
    return Tensor(dtype, hints.shape if count == prod(hints.shape) else (count,), data)


def _read_text(path: Path, key: str, key_given: bool, hints: Hints) -> Tensor:
    return read_text_dump(path, hints.dtype, hints.shape)


_READERS: dict[str, Callable[[Path, str, bool, Hints], Tensor]] = {
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".safetensors": _read_safetensors,
    ".pt": _read_pt,
    ".pth": _read_pt,
    ".pb": _read_pb,
    **dict.fromkeys(SUFFIXES, _read_text),
}
