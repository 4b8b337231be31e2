"""Our CUDA source, under emulation and under NVRTC. test_gpu.py has what needs a real GPU."""

import ctypes
import importlib.util
import re
from collections import Counter
from functools import cache
from math import prod
from pathlib import Path

import numpy as np
import pytest

import opconform
from opconform import gpu_impl, oracle
from opconform.conformance.api.strategies import _call
from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import case_without_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.streams import Stream
from opconform.conformance.generate.values import filled
from opconform.conformance.run.batches import Batch, Cursor
from opconform.conformance.tools.bench.distribution import random_workloads
from opconform.conformance.tools.bench.workloads import BUILT_IN, perturbed, read_workloads
from opconform.gpu_impl import dispatch, job
from opconform.gpu_impl.cache import KERNELS, definitions, translation_unit
from opconform.gpu_impl.dispatch import Traced
from opconform.gpu_impl.emulation import HostArray
from opconform.gpu_impl.recent import Recent
from opconform.oracle import DTYPES
from opconform.oracle.dtypes import PLAIN

OPS = {name: oracle.OPS[name] for name in oracle.OPS if name in gpu_impl.__all__}
TUNED_LONGEST = ("max_pool", "constant_pad", "edge_pad", "upsample", "space_batch")  # so they have the most paths


def _launches(case):
    places = [Placement.of(t.dtype, t.shape, case.layouts.get(name)) for name, t in case.inputs.items()]
    operands = [job.Operand(p.dtype.name, p.shape, p.strides, p.offset * p.dtype.size % 16) for p in places]
    planned = getattr(gpu_impl, case.op.name)(*map(Traced, operands), **case.params)
    jobs = [planned] if isinstance(planned, job.Job) else planned
    works = [each.launch() for each in jobs if 0 not in each.shape]
    return [x for w in works for x in ([w] if isinstance(w, job.Launch) else [x for x, _ in w.launches])]


def _kernels(case):
    return [launch.kernel for launch in _launches(case)]


def _path(kernel):
    """A kernel's template, and the choices within it that select other code."""
    name = kernel.name
    arguments = (
        re.sub(r"Pack<u64,2>|Nearest<\w+>", "T", kernel.expression).partition("<")[2].replace(">", "").split(",")
    )
    several = {"Sum": (3, 4, 5, 6), "Filter": (2, 3), "FilterAxis": (3,), "Fold": (3,), "UnpoolPoint": (2, 3)}
    several |= {"FilterTiles": (-1,), "AverageTiles": (3,)}
    flags = {"Filter": (4, 7, 8), "UnpoolPatch": (3, 4, -1), "ByIndex": (2,), "UnpoolTiles": (-1,)}
    flags |= {"AverageTiles": (4, 5)}
    if name == "Gather":
        return name, arguments[1] in ("ToBatch", "Unfold") and arguments[1], arguments[3] != "1", *arguments[4:6]
    lanes = (2,) if name in ("Pool", "PoolStrip", "PoolBlock", "UnpoolPatch") else ()
    choices = [arguments[k] != "1" for k in several.get(name, lanes)] + [
        arguments[k] != "0" for k in flags.get(name, ())
    ]
    return name, *choices, name == "PoolStrip" and arguments[4] != "1"


@cache
def _reached():
    """A case of a standard run for each path that one takes."""
    paths = {}
    skipped = ("circular_pad3", "reflection_pad3", "batch", "upsample_nearest_exact", "upsample_bicubic", "pixel_un")
    for op in (op for op in OPS.values() if not op.name.startswith(skipped)):
        support = Support.of_everything(op, [d for d in op.dtypes if d in PLAIN])
        for _, spec in Batch(op, Stream.REGULAR, 0, 854 if op.family in TUNED_LONGEST else 250, 0).scan(
            support, Cursor(), Counter()
        ):
            for kernel in _kernels(spec.case):
                paths.setdefault(_path(kernel), (kernel, spec))
    return paths


def _conforms(case):
    call = _call(case)
    result = getattr(gpu_impl, call.op)(*map(HostArray, call.tensors), **call.params)
    arrays = tuple(each.array for each in result) if isinstance(result, tuple) else result.array
    opconform.assert_conforms(call.op, *call.tensors, result=arrays, **call.params)


def test_every_path_is_reached_by_the_suite_and_is_right(monkeypatch):
    reached = _reached()
    sources = "".join(path.read_text() for path in KERNELS.iterdir())
    templates = {part.split()[0] for part in sources.split("\nstruct ") if "void run(" in part}
    assert {path[0] for path in reached} == templates - {"Copy"}
    workloads = read_workloads(BUILT_IN, [DTYPES["float32"], DTYPES["bfloat16"]])
    timed = {_path(_kernels(each.case)[0]) for workload in workloads for each in (workload, perturbed(workload, 1))}
    assert timed <= set(reached)
    for _, spec in reached.values():
        _conforms(spec.materialize())

    monkeypatch.setattr(job, "NARROW_LIMIT", 0)  # what only giants take otherwise
    monkeypatch.setattr(dispatch, "_prepared", Recent(100))
    for _, spec in reached.values():
        assert all("<i64" in kernel.expression for kernel in _kernels(spec.case))
        _conforms(spec.materialize())


def test_nvrtc_compiles_every_source_path_and_dtype():
    pytest.importorskip("cupy")
    from opconform.gpu_impl import nvrtc
    from opconform.gpu_impl.copy import copy_into

    kernels = {kernel for kernel, _ in _reached().values()}
    for op in (OPS[name] for name in OPS if "2d" in name or "_nd" in name):
        dtypes = [d for d in op.dtypes if d in PLAIN] if op.name.startswith(("max", "replication")) else op.dtypes[:1]
        scans = (
            Batch(op, Stream.REGULAR, 0, 1, 0).scan(Support.of_everything(op, [d]), Cursor(), Counter()) for d in dtypes
        )
        kernels |= {kernel for scan in scans for _, spec in scan for kernel in _kernels(spec.case)}
    kernels.add(copy_into(job.Operand("float32", (2**31, 2), (1, 2**31)), (0, 1)).kernel)
    assert {kernel.source for kernel in kernels} == {path.name for path in KERNELS.glob("*.cu")}
    assert all(nvrtc.cubin(kernel, "90").read_bytes().startswith(b"\x7fELF") for kernel in kernels)


def test_nvrtc_compiles_each_template_with_its_sizes_in():
    pytest.importorskip("cupy")
    from opconform.gpu_impl import nvrtc

    launches = {each.kernel.name: each for _, spec in _reached().values() for each in _launches(spec.case)}
    # The rings of this one are the most that any kernel asks of static shared memory.
    wide = [job.Operand.dense(dtype, (1, 8, 99, 99), (0, 2, 3, 1)) for dtype in ("float64", "int64")]
    launches["rings"] = gpu_impl.max_pool2d_backward(*map(Traced, wide), (1, 8, 114, 114), 16, 1).launch()
    for launch in launches.values():
        assert nvrtc.cubin(launch.specialised().kernel, "90").read_bytes().startswith(b"\x7fELF")


def _nvrtc_12():
    """CUDA 13 has dropped sm_70, so the older compiler is called directly."""
    found = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cuda_nvrtc")
    if found is None:
        pytest.skip("NVRTC 12 is not installed")
    folder = Path(found.submodule_search_locations[0]) / "lib"
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.12*"))), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


@pytest.mark.parametrize("architecture", [70, 75, 80, 90, 120])
def test_every_architecture_from_sm_70_compiles(architecture):
    """Each template, for the floats that have instructions of their own, on each side of an architecture check.

    In one of the two, the sizes are compiled in.
    """
    nvrtc, kernels = _nvrtc_12(), {}
    for _, spec in _reached().values():
        for name in ("float16", "bfloat16"):
            case = spec.case
            other = case_without_values(
                case.op,
                DTYPES[name],
                case.shape,
                case.forward_params | ({"value": 0} if "value" in case.params else {}),
            )
            for each in _launches(other.with_layouts(case.layouts, ())):
                kernel = each.specialised().kernel if name == "bfloat16" else each.kernel
                kernels.setdefault((kernel.name, name), kernel)
    for kernel in kernels.values():
        program, options = (
            ctypes.c_void_p(),
            [f"-arch=sm_{architecture}", "--std=c++17", f"-I{KERNELS}", *definitions(kernel)],
        )
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), translation_unit(kernel).encode(), b"test.cu", 0, None, None)
        words = (ctypes.c_char_p * len(options))(*(each.encode() for each in options))
        assert nvrtc.nvrtcCompileProgram(program, len(options), words) == 0, kernel.expression


def test_an_out_that_overlaps_the_input():
    buffer = np.arange(40, dtype="float32")
    expected = opconform.evaluate("replication_pad1d", buffer[None, :32], padding=[8, 0])
    gpu_impl.replication_pad1d(HostArray(buffer[None, :32]), [8, 0], out=HostArray(buffer[None]))
    assert buffer.tolist() == expected[0].tolist()


def test_negative_strides():
    x = np.arange(4096, dtype="float16").reshape(1, 2, 32, 64)[..., ::-1, ::-1]
    result = gpu_impl.constant_pad_nd(HostArray(x), [1, 2, 3, 4], 7).array
    assert result.tobytes() == np.pad(x, [(0, 0), (0, 0), (3, 4), (1, 2)], constant_values=7).tobytes()


def test_a_nearest_index_just_below_a_size_that_float32_rounds_down():
    x = np.zeros((1, 1, 1, 2**25 + 2), "uint8")
    x[..., 2**25] = 7
    assert gpu_impl.upsample_nearest2d(HostArray(x), [1, 2], [1.0, 2.0**-25]).array.ravel().tolist() == [0, 7]


def test_parameters_with_the_same_bytes_are_told_apart():
    x = HostArray(np.ones((2, 2), "float32"))
    pads = [np.array([1, 1], "int64"), np.array([1, 0, 1, 0], "int32")]
    assert [gpu_impl.constant_pad_nd(x, pad).array.shape for pad in pads] == [(2, 4), (3, 3)]
    fills = [gpu_impl.constant_pad_nd(x, [1, 0], zero).array[0, 0] for zero in (0.0, -0.0)]
    assert np.signbit(fills).tolist() == [False, True]


def test_numpy_arrays_are_not_emulated_by_accident():
    with pytest.raises(TypeError, match="CUDA"):
        gpu_impl.max_pool2d(np.zeros((1, 2, 2)), 2)


def test_every_op_has_a_function():
    assert set(gpu_impl.__all__) == {
        name for name, op in oracle.OPS.items() if not name.startswith(("onnx_", "tf_")) and not op.origin
    }


@pytest.mark.parametrize("number", range(48))
def test_random_workloads_are_right_at_a_smaller_size(number):
    """The suite's cases are mostly too small for the kernels that are compiled for one window."""
    case = random_workloads(48, 0)[number].case
    channels = range(len(case.shape))[-1 if case.op.channels_last else 1]
    blocks = case.forward_params.get("block_size", 1) ** 2
    shape = (max(9 // blocks, 1) * blocks, *case.shape[1:])
    while prod(shape) > 60_000 and shape[channels] > 1 and not case.op.name.startswith("pixel_shuffle"):
        shape = tuple(n // 2 if k == channels else n for k, n in enumerate(shape))
    shape = (blocks, *shape[1:]) if prod(shape) > 60_000 else shape
    small = case_without_values(case.op, case.dtype, shape, case.forward_params).with_layouts(case.layouts, ())
    _conforms(filled(small, Pattern.TIES, number))


def test_random_workloads_repeat_with_their_seed_and_have_the_stated_size():
    first, again, other = (random_workloads(60, seed) for seed in (1, 1, 2))
    assert first == again != other
    sizes = [max(prod(each.case.shape), prod(each.case.output_shape)) for each in first]
    assert all(32e6 <= size <= 64e6 for size in sizes)
