"""Runs a call on arrays. It is planned only once for each layout and set of parameters."""

import contextlib
import marshal
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.checks import check
from opconform.gpu_impl.runtime.copy import copy_into
from opconform.gpu_impl.runtime.dtypes import ITEMSIZES
from opconform.gpu_impl.runtime.job import Job, Operand
from opconform.gpu_impl.runtime.prepared import Prepared
from opconform.gpu_impl.runtime.protocol import Launcher, Runtime

Planner = Callable[..., Job]
Params = tuple[tuple[Any, ...], dict[str, Any]]  # the arguments after the tensors, by position and by name
Extent = tuple[int, int]  # the bytes that a tensor spans, relative to its address


class Destination(NamedTuple):
    """The facts about an `out` that its layout decides, whatever its address."""

    like_the_result: bool
    extent: Extent
    input_extents: list[Extent]
    copy: Callable[[], Launcher]


RUNTIMES: dict[type, Runtime] = {}
_plans: BoundedCache[Hashable, Prepared] = BoundedCache(8192)
_destinations: BoundedCache[Hashable, Destination] = BoundedCache(1024)


def call(planner: Planner, arrays: Sequence[Any], params: Params, out: Any) -> Any:
    if type(arrays[0]) is Operand:
        return planner(*arrays, *params[0], **params[1])
    runtime = RUNTIMES.get(type(arrays[0]))
    if runtime is None and {"torch", "cupy"}.isdisjoint(_libraries_of(arrays[0])):
        if out is not None:
            out = [*map(_from_dlpack, out)] if isinstance(out, tuple | list) else _from_dlpack(out)
        return call(planner, [*map(_from_dlpack, arrays)], params, out)
    runtime = runtime or runtime_of(arrays[0])

    # The first tensor is outside the loop, because most calls have no other and every warm call comes this way.
    address, layouts = runtime.identify(arrays[0])
    addresses: tuple[int, ...] = (address,)
    for other in arrays[1:]:
        address, layout = runtime.identify(other)
        addresses, layouts = (*addresses, address), (layouts, layout)
    try:
        prepared = _plans[planner, _quick_key(params), layouts]
    except (KeyError, ValueError):
        prepared = _find_or_plan(runtime, planner, arrays, params, layouts)
    return prepared.results(addresses) if out is None else _run_into(runtime, prepared, addresses, out)


def forget_plans() -> None:
    """Makes every later call plan afresh, and so read the environment again."""
    _plans.clear()


def _quick_key(params: Params) -> bytes:
    """Returns a key for parameters of built-in types. Unlike them it hashes, and tells 0.0 from -0.0."""
    return marshal.dumps(params, 2)  # the last version whose bytes do not depend on reference counts


def _find_or_plan(runtime: Runtime, planner: Planner, arrays: Sequence[Any], params: Params, layouts: Any) -> Prepared:
    """Looks the parameters up by their repr, which is slower than the quick key but serves any type."""
    key = (planner, repr(params), layouts)
    if prepared := _plans.get(key):
        return prepared
    operands, devices = zip(*map(runtime.describe, arrays), strict=True)
    check(len(set(devices)) == 1, "the tensors are on different devices")
    for operand in operands:
        check(operand.dtype in ITEMSIZES, f"{operand.dtype} is not a supported dtype")
    prepared = Prepared(runtime, planner(*operands, *params[0], **params[1]), operands, devices[0])
    _plans.add(key, prepared, prepared.cache_weight)
    with contextlib.suppress(ValueError):
        if repr(marshal.loads(_quick_key(params))) == repr(params):  # marshal is faithful only to built-in types
            _plans.add((planner, _quick_key(params), layouts), prepared, prepared.cache_weight)
    return prepared


def _run_into(runtime: Runtime, prepared: Prepared, addresses: tuple[int, ...], out: Any) -> Any:
    """Writes straight into an `out` that is laid out like the result, and otherwise copies into it."""
    count = len(prepared.allocators)
    if count > 1 and not (isinstance(out, tuple | list) and len(out) == count):
        raise ValueError("out must be (output, indices)" if prepared.job.indices else f"out must be {count} tensors")
    outs = tuple(out) if count > 1 else (out,)
    targets, copies = [], []
    for slot, array in enumerate(outs):
        address, layout = runtime.identify(array)
        key = prepared, slot, layout
        found = _destinations.get(key)
        if found is None:
            found = _destinations.add(key, _destination(prepared, slot, array), prepared.cache_weight)
        like_the_result, (low, high), extents, copy = found
        inputs = zip(addresses, extents, strict=True)
        overlaps = any(address + low < input + end and input + start < address + high for input, (start, end) in inputs)
        if like_the_result and not overlaps:
            targets.append(address)
        else:
            scratch, scratch_address = prepared.allocators[slot]()
            targets.append(scratch_address)
            copies.append((scratch, copy(), (scratch_address, address)))
    prepared.run((*addresses, *targets))
    for _, run, ends in copies:
        run(ends)
    return outs if count > 1 else out


def _destination(prepared: Prepared, slot: int, array: Any) -> Destination:
    job, dtype = prepared.job.each_result()[slot], prepared.dtypes[slot]
    runtime, extents = prepared.runtime, [*map(_extent, prepared.operands)]
    out, device = runtime.describe(array)
    if (out.dtype, out.shape, device) != (dtype, job.shape, prepared.device):
        raise ValueError(f"out must be {dtype} with shape {job.shape}, on the input's device")
    copy = cache(lambda: runtime.launcher(copy_into(out, job.order), device))
    if 0 in job.shape:
        return Destination(True, (0, 0), extents, copy)
    check(all(stride or n == 1 for n, stride in zip(out.shape, out.strides, strict=True)), "out must not be broadcast")
    return Destination(not out.misalignment and out.is_dense(job.order), _extent(out), extents, copy)


def _extent(operand: Operand) -> Extent:
    below = sum((n - 1) * stride for n, stride in zip(operand.shape, operand.strides, strict=True) if stride < 0)
    return below * operand.itemsize, (below + operand.max_offset + 1) * operand.itemsize


def runtime_of(array: Any) -> Runtime:
    """Returns the runtime of an array of CuPy or of torch."""
    if type(array) not in RUNTIMES:
        from opconform.gpu_impl.runtime.cuda import CupyRuntime, TorchRuntime

        RUNTIMES[type(array)] = TorchRuntime() if "torch" in _libraries_of(array) else CupyRuntime()
    return RUNTIMES[type(array)]


def _libraries_of(array: Any) -> set[str]:
    return {base.__module__.partition(".")[0] for base in type(array).__mro__}


def _from_dlpack(array: Any) -> Any:
    cuda_kinds = (2, 13)  # DLPack's device and managed memory
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] not in cuda_kinds:
        raise TypeError(f"expected an array on a CUDA device, got {type(array).__name__}")
    import cupy

    return cupy.from_dlpack(array)
