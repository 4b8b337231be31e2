"""Names a backend, and says how to load it: `[onnx:]NAME[:OPTION][@PYTHON]`, where NAME may be a file or a module."""

import importlib.util
import os
import re
import shutil
import sys
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from pathlib import Path

from opconform.conformance.core.errors import UsageError, unknown
from opconform.conformance.core.own_ops import SpecFile, spec_files

ADAPTERS = "opconform.conformance.backends.adapters"
_TORCH = ("torch", "torch.fx.experimental.symbolic_shapes")  # autograd imports the second on first use
_NARROW_FLOATS = ("ml_dtypes",)  # its release 0.7.0 takes a second, which each child would otherwise pay
# Each has its adapter, the adapter's option, and the libraries that are safe to import before a fork.
BUILT_IN = {
    "oracle": ("oracle", "", _NARROW_FLOATS),
    "torch-cpu": ("pytorch", "cpu", (*_TORCH, f"{ADAPTERS}.pytorch")),
    "torch-cuda": ("pytorch", "cuda", _TORCH),
    "torch-compile": ("pytorch_compile", "cpu", _TORCH),
    "cuda": ("cuda", "", ("cupy", *_NARROW_FLOATS)),
    "cuda-emulated": ("cuda_emulated", "", ("opconform.gpu_impl.emulation",)),
    "onnxruntime": ("onnxruntime", "CPUExecutionProvider", ("onnx", *_NARROW_FLOATS)),
    "onnx-reference": ("onnx_reference", "", ("onnx.reference.ops", *_NARROW_FLOATS)),
    "openvino": ("openvino", "CPU", ("onnx", *_NARROW_FLOATS)),
    "litert": ("litert", "", ("ai_edge_litert.schema_py_generated",)),
    "jax": ("jax", "", _NARROW_FLOATS),
    "tensorflow": ("tensorflow", "", _NARROW_FLOATS),
}
ONNX_ENGINE = "onnx:"  # before a file or a module that runs ONNX models
DEFAULTS = ("torch-cpu", "torch-cuda", "cuda", "cuda-emulated")


@dataclass(frozen=True)
class BackendRef:
    label: str  # in reports
    base: str  # for known divergences: the same in every environment and working directory
    module: str = ""
    path: str = ""
    option: str = ""
    python: str = ""
    preload: tuple[str, ...] = ()  # modules that a worker imports once, before it forks
    files: tuple[tuple[str, bytes], ...] = ()  # the file and its siblings, for a machine that lacks them
    relative: str = ""  # where a repro looks for the file first, from its working directory
    search_path: tuple[str, ...] = ()  # more folders to import from
    is_onnx_engine: bool = False  # the file or the module runs ONNX models, and has no function for each op
    pickled: bytes = field(default=b"", repr=False)  # names from the caller's process, which replace the module's own
    expressions: tuple[tuple[str, str], ...] = ()  # for each of those, if there is no module, how a repro finds it
    specs: tuple[SpecFile, ...] = field(default_factory=spec_files, repr=False)  # of the user's own ops

    @property
    def built_in(self) -> bool:
        return self.module.startswith(ADAPTERS)

    @property
    def folder(self) -> Path:
        """Where its imports are looked for first."""
        return Path(self.path).parent if self.path else Path.cwd()


def backend_named(spec: str) -> BackendRef:
    if not spec.startswith(ONNX_ENGINE):
        return _plain_backend(spec)
    ref = _plain_backend(spec.removeprefix(ONNX_ENGINE))
    if ref.built_in:
        raise UsageError(f"{ref.label} is built in, so leave out {ONNX_ENGINE!r}")
    label, base = ONNX_ENGINE + ref.label, ONNX_ENGINE + ref.base
    preload = (*ref.preload, *_NARROW_FLOATS, f"{ADAPTERS}.onnx_engine")
    return replace(ref, label=label, base=base, preload=preload, is_onnx_engine=True, specs=())


def _plain_backend(spec: str) -> BackendRef:
    name, python = spec, ""
    if "@" in spec and not Path(spec).is_file():
        name, _, interpreter = spec.partition("@")
        python = shutil.which(str(Path(interpreter).expanduser())) or ""
        if not python:
            raise UsageError(f"backend {name}: there is no Python interpreter at {interpreter}")
        python = str(Path(python).absolute())
    label = f"{name}@{_environment_name(python)}" if python else name
    if name.endswith(".py"):
        return _file(label, Path(name), python)
    name, _, option = name.partition(":")
    if name == "torch" and option:
        base = f"torch-{option.partition(':')[0]}"
        return BackendRef(label, base, f"{ADAPTERS}.pytorch", "", option, python, _TORCH, specs=())
    if name in BUILT_IN:
        adapter, default, preload = BUILT_IN[name]
        # An engine is not told of the user's ops, or its function of the same name would be taken for one.
        specs = spec_files() if name == "oracle" else ()
        return BackendRef(label, name, f"{ADAPTERS}.{adapter}", "", option or default, python, preload, specs=specs)
    if name in plugins():
        return BackendRef(label, name, plugins()[name], "", option, python)
    if name != "torch" and re.fullmatch(r"\w+(\.\w+)*", name) and (python or _importable(name.partition(".")[0])):
        return BackendRef(label, name, name, "", option, python)
    raise unknown("backend", name, [*BUILT_IN, *plugins()])


def start_method() -> str:
    """Returns how a worker gets a fresh process. Only on Linux is it safe to fork once a framework has loaded."""
    chosen = os.environ.get("OPCONFORM_START_METHOD") or ("fork" if sys.platform == "linux" else "spawn")
    if chosen not in ("fork", "spawn"):
        raise unknown("OPCONFORM_START_METHOD", chosen, ("fork", "spawn"))
    return chosen


def plugins() -> dict[str, str]:
    return {point.name: point.module for point in entry_points(group="opconform.backends")}


def _file(label: str, path: Path, python: str) -> BackendRef:
    if not path.is_file():
        beside = sorted(path.parent.glob("*.py")) if path.parent.is_dir() else []
        raise unknown("backend file", str(path), map(str, beside))
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    whole = path.resolve()
    relative = whole.relative_to(Path.cwd() if whole.is_relative_to(Path.cwd()) else whole.parent)
    return BackendRef(label, path.name, "", str(whole), "", python, worth_preloading(source), relative=str(relative))


def worth_preloading(source: bytes) -> tuple[str, ...]:
    """Returns what to import before the workers fork. Torch saves seconds, unless the file sets its environment."""
    torch = re.search(rb"^(import|from) torch\b", source, re.MULTILINE) and b"environ" not in source
    narrow = re.search(rb"bf(loat)?16|f(p|loat)8|ml_dtypes|import (jax|cupy|tensorflow)", source)
    return (_TORCH if torch else ()) + (_NARROW_FLOATS if narrow else ())


def _importable(top: str) -> bool:
    is_here = Path(f"{top}.py").is_file() or Path(top).is_dir()
    return is_here or top in sys.modules or importlib.util.find_spec(top) is not None


def _environment_name(python: str) -> str:
    folder = Path(python).parent
    names = [part for part in folder.parts[::-1] if part not in ("bin", ".venv", "venv", "/")]
    return names[0] if names else Path(python).name
