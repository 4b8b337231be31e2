"""Our CUDA source under NVRTC, which needs no GPU."""

import ctypes
import importlib.util
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from kernel_cases import OPS, cases_by_path, kernels_of, launches_of, translation_units

from opconform import gpu_impl
from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.case import case_without_values
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.batches import Batch, Cursor
from opconform.gpu_impl.runtime import job
from opconform.gpu_impl.runtime.compiling import SOURCE_ROOT
from opconform.gpu_impl.runtime.copy import copy_into
from opconform.oracle import DTYPES
from opconform.oracle.dtypes import PLAIN


def assert_compiles(library, kernels, architecture):
    options = [f"-arch=sm_{architecture}", "--std=c++17", "--Ofast-compile=max", f"-I{SOURCE_ROOT}"]
    words = (ctypes.c_char_p * len(options))(*(each.encode() for each in options))
    for source, _ in translation_units(kernels):
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"test.cu", 0, None, None)
        status = library.nvrtcCompileProgram(program, len(options), words)
        library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        library.nvrtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value))
        assert status == 0, log.value.decode()


@pytest.fixture(scope="module")
def nvrtc_12():
    """CUDA 13 has dropped sm_70, so the older compiler is called directly."""
    found = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cuda_nvrtc")
    if found is None:
        pytest.skip("NVRTC 12 is not installed")
    folder = Path(found.submodule_search_locations[0]) / "lib"
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.12*"))), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def test_nvrtc_compiles_every_source_path_and_dtype(nvrtc_12):
    kernels = {kernel for kernel, _ in cases_by_path().values()}
    for op in (OPS[name] for name in OPS if "2d" in name or "_nd" in name or name == "roll"):
        dtypes = [d for d in op.dtypes if d in PLAIN] if op.name.startswith(("max", "replication")) else op.dtypes[:1]
        scans = (
            Batch(op, Stream.REGULAR, 0, 1, 0).scan(Support.of_everything(op, [d]), Cursor(), Counter()) for d in dtypes
        )
        kernels |= {kernel for scan in scans for _, spec in scan for kernel in kernels_of(spec.case)}
    kernels.add(copy_into(job.Operand("float32", (2**31, 2), (1, 2**31)), (0, 1)).kernel)
    assert {kernel.source for kernel in kernels} == {
        f"{path.parent.name}/{path.name}" for path in SOURCE_ROOT.glob("*/*.cu")
    }
    assert_compiles(nvrtc_12, kernels, 90)


def test_nvrtc_compiles_each_template_with_its_sizes_in():
    pytest.importorskip("cupy")
    from opconform.gpu_impl.runtime import nvrtc

    launches = {each.kernel.name: each for _, spec in cases_by_path().values() for each in launches_of(spec.case)}
    # The rings of this one are the most that any kernel asks of static shared memory.
    wide = [job.Operand.dense(dtype, (1, 8, 99, 99), (0, 2, 3, 1)) for dtype in ("float64", "int64")]
    launches["rings"] = gpu_impl.max_pool2d_backward(*wide, (1, 8, 114, 114), 16, 1).launch()
    for launch in launches.values():
        assert nvrtc.cubin(launch.specialised().kernel, "90").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("architecture", [70, 75, 80, 90, 120])
def test_every_architecture_from_sm_70_compiles(nvrtc_12, architecture):
    """Each template, for the floats that have instructions of their own, on each side of an architecture check.

    In one of the two, the sizes are compiled in.
    """
    kernels = {}
    for _, spec in cases_by_path().values():
        for name in ("float16", "bfloat16"):
            case = spec.case
            params = case.geometry.params | ({"value": 0} if "value" in case.params else {})
            other = case_without_values(case.op, DTYPES[name], replace(case.geometry, params=params))
            for each in launches_of(other.with_layouts(case.layouts, ())):
                kernel = each.specialised().kernel if name == "bfloat16" else each.kernel
                kernels.setdefault((kernel.name, name), kernel)
    assert_compiles(nvrtc_12, kernels.values(), architecture)
