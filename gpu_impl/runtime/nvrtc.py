"""Compiles with NVRTC directly: CuPy's own compiler flushes subnormals whatever it is asked. Needs no GPU."""

from pathlib import Path

from cupy.cuda import nvrtc

from opconform.gpu_impl.runtime.compiling import SOURCE_ROOT, cached_kernel, macro_definitions, translation_unit
from opconform.gpu_impl.runtime.job import Kernel


def cubin(kernel: Kernel, capability: str) -> Path:
    options = [f"--gpu-architecture=sm_{capability}", "--std=c++17", "--ftz=false", "--fmad=false"]

    def build(path: Path) -> None:
        program = nvrtc.createProgram(translation_unit(kernel), "opconform.cu", [], [])
        try:
            nvrtc.compileProgram(program, [*options, f"-I{SOURCE_ROOT}", *macro_definitions(kernel)])
            path.write_bytes(nvrtc.getCUBIN(program) + b"\0")  # CuPy drops the last byte, as of a C string
        except nvrtc.NVRTCError:
            raise RuntimeError(f"{kernel.expression} does not compile:\n{nvrtc.getProgramLog(program)}") from None
        finally:
            nvrtc.destroyProgram(program)

    return cached_kernel((kernel, options, nvrtc.getVersion()), ".cubin", build)
