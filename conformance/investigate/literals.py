"""Python expressions that build a case's tensors in a backend's own library."""

import base64
import zlib
from dataclasses import replace

from opconform.conformance.core.arrays import numpy_type, with_raw
from opconform.conformance.core.buffers import GUARD, UNWRITTEN, Placement
from opconform.conformance.core.layout import Layout
from opconform.conformance.formats.cases import one_period
from opconform.conformance.formats.elements import python_values
from opconform.oracle import DType, Shape, Tensor

_MOST_LISTED = 400


class Literals:
    """Collects the imports that its expressions need."""

    def __init__(self, arrays: str, device: str) -> None:
        self.arrays, self.device = arrays, device
        self.imports = {"import torch"} if arrays == "torch" else {"import numpy as np"}
        self.imports |= {f"import {arrays}"} - {"import numpy"}

    def number(self, value: object) -> str:
        if isinstance(value, complex):
            return f"complex({self.number(value.real)}, {self.number(value.imag)})"
        if isinstance(value, list):
            return f"[{', '.join(map(self.number, value))}]"
        if repr(value).lstrip("-") in ("nan", "inf"):
            self.imports.add("from math import inf, nan")
        return repr(value)

    def tensor(self, tensor: Tensor, layout: Layout | None) -> str:
        if layout is None:
            return f"{self._flat(tensor)}.reshape({tensor.shape})"
        place = Placement.of(tensor.dtype, tensor.shape, layout)
        return self._strided(with_raw(tensor, place.storage(place.holding(tensor)), (place.span,)), place)

    def out(self, dtype: DType, shape: Shape, layout: Layout | None) -> tuple[str, str]:
        """A marked buffer with room on both sides, and the view of it to write to, given the buffer's name."""
        place = Placement.of(dtype, shape, layout)
        margin = GUARD // dtype.size
        storage = Tensor(dtype, (place.span + 2 * margin,), bytes([UNWRITTEN]) * dtype.size)
        return self._flat(storage), self._view("{0}", place._replace(offset=place.offset + margin))

    def guarded(self, tensor: Tensor, layout: Layout | None) -> tuple[str, str]:
        """As `out`, for an input between its guard bands."""
        place = Placement.of(tensor.dtype, tensor.shape, layout)
        buffer = bytes(place.holding(tensor))
        storage = replace(tensor, shape=(len(buffer) // tensor.dtype.size,), data=buffer)
        return self._flat(storage), self._view("{0}", place._replace(offset=place.offset + GUARD // tensor.dtype.size))

    def values_of(self, name: str, quantized: bool = False) -> str:
        """The elements as a flat list of Python numbers."""
        host = f"{name}.int_repr()" if quantized else f"{name}.get()" if self.arrays == "cupy" else name
        return f"{host}.flatten().tolist()"

    def _strided(self, storage: Tensor, place: Placement) -> str:
        return self._view(self._flat(storage), place)

    def _view(self, flat: str, place: Placement) -> str:
        if self.arrays == "torch":
            return f"{flat}.as_strided({place.shape}, {place.strides}, {place.offset})"
        module = "cupy" if self.arrays == "cupy" else "np"
        return f"{module}.lib.stride_tricks.as_strided({flat}[{place.offset}:], {place.shape}, {place.byte_strides})"

    def _flat(self, tensor: Tensor) -> str:
        count, dtype = tensor.count, tensor.dtype
        short = one_period(tensor) if count > 40 else tensor
        stored = len(short.data) // dtype.size
        torch = self.arrays == "torch"
        name = f"torch.{dtype.name.removeprefix('q')}" if torch else self._numpy_name(dtype)
        if stored > _MOST_LISTED:
            self.imports |= {"import base64", "import zlib"}
            data = f"bytearray(zlib.decompress(base64.b85decode({base64.b85encode(zlib.compress(short.data))!r})))"
            text = f"{'torch' if torch else 'np'}.frombuffer({data}, dtype={name})"
        else:
            values = self.number(python_values(replace(short, shape=(stored,))))
            text = f"torch.tensor({values}, dtype={name})" if torch else f"np.array({values}, {name})"
        if torch and self.device != "cpu":
            text += f".to({self.device!a})"
        if stored < count:
            text = (
                f"{text}.repeat({-(-count // stored)})[:{count}]"
                if torch
                else f"np.tile({text}, {-(-count // stored)})[:{count}]"
            )
        if tensor.quantization:
            return f"torch._make_per_tensor_quantized_tensor({text}, {', '.join(map(repr, tensor.quantization))})"
        return {"cupy": f"cupy.asarray({text})", "jax": f"jax.numpy.asarray({text})"}.get(self.arrays, text)

    def _numpy_name(self, dtype: DType) -> str:
        if numpy_type(dtype).type.__module__.startswith("ml_dtypes"):
            self.imports.add("import ml_dtypes")
            return f"ml_dtypes.{dtype.name}"
        return "np.bool_" if dtype.kind == "bool" else f"np.{dtype.name}"
