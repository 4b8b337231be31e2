"""Imports a backend, in a worker, and reads its declarations."""

import importlib
import importlib.util
import inspect
import os
import platform
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType
from typing import Any

from opconform.conformance.backends.declaration import NATIVE, Declaration, Support, parse_domain
from opconform.conformance.backends.libraries import LIBRARIES, Library
from opconform.conformance.backends.target import Target
from opconform.conformance.errors import UsageError, first_line, unknown
from opconform.conformance.names import dtype_named, ops_matching
from opconform.oracle import OPS, DType, Op
from opconform.oracle.parameters import REQUIRED

DEFAULT_TIMEOUT = 5.0


@dataclass
class Backend:
    module: ModuleType
    library: Library
    declaration: Declaration

    def __post_init__(self) -> None:
        declared = vars(self.module).get
        self.wrapper = declared("WRAPPER")  # is called with the function, and then its arguments
        self.compiler = declared("COMPILER")  # likewise, and returns a function of the tensors alone
        self.unsupported_errors = declared("UNSUPPORTED_ERRORS")  # a pattern
        self.has_strides = declared("HAS_STRIDES", True)

    def function(self, op: Op, route: str) -> Callable[..., Any]:
        found: Callable[..., Any] = (route and _routes(self.module, op).get(route)) or getattr(self.module, op.name)
        return found


def load(target: Target) -> Backend:
    """Raises UsageError with one line on why the backend cannot run."""
    try:
        module = _imported(target)
        if target.built_in or target.option:
            getattr(module, "configure", _takes_no_option)(target.option)
        arrays = getattr(module, "ARRAYS", "torch")
        if arrays not in LIBRARIES:
            raise unknown("ARRAYS", arrays, LIBRARIES)
        library = LIBRARIES[arrays](str(getattr(module, "DEVICE", "cuda" if arrays == "cupy" else "cpu")))
        return Backend(module, library, _declared(module, arrays, library))
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(_why_not(error, target)) from None


def _takes_no_option(option: str) -> None:
    if option:
        raise UsageError(f"it takes no option, got {option!r}")


def _imported(target: Target) -> ModuleType:
    if not target.path:
        if not target.built_in:
            sys.path.insert(0, os.getcwd())
        return importlib.import_module(target.module)
    path = Path(target.path)
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_backend"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not through the bytecode cache, which misses an edit of the same length within the same second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def _why_not(error: BaseException, target: Target) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed"
    trace, line = error.__traceback__, ""
    while trace:
        if trace.tb_frame.f_code.co_filename == target.path:
            line = f" (line {trace.tb_lineno})"
        trace = trace.tb_next
    return first_line(error) + line


def _declared(module: ModuleType, arrays: str, library: Library) -> Declaration:
    accumulate = getattr(module, "ACCUMULATE", "float32")
    if accumulate not in ("float32", "storage"):
        raise unknown("ACCUMULATE", accumulate, ["float32", "storage"])
    ops = {op: _support(module, op, library) for op in OPS.values() if callable(getattr(module, op.name, None))}
    if not ops:
        own = [name for name, value in vars(module).items() if inspect.isfunction(value) and name[0] != "_"]
        raise UsageError("it defines no op" + (f": {unknown('op', own[0], OPS)}" if own else ""))
    timeout, budget = getattr(module, "TIMEOUT", DEFAULT_TIMEOUT), getattr(module, "BUDGET", 1.0)
    if not all(isinstance(number, int | float) and 0 < number < 1e6 for number in (timeout, budget)):
        raise UsageError("TIMEOUT and BUDGET must be positive numbers")
    declaration = Declaration(
        ops,
        arrays,
        library.device,
        accumulate == "storage",
        {
            str(name): str(version)
            for name, version in (getattr(module, "VERSIONS", None) or library.versions()).items()
        },
        library.hardware() or _processor(),
        timeout,
        budget,
        str(getattr(module, "NOTE", "")),
        dict(getattr(module, "UNSUPPORTED", {})),
        any(NATIVE in _routes(module, op) for op in ops),
    )
    return declaration.narrowed(parse_domain(getattr(module, "DOMAIN", {})))


def _support(module: ModuleType, op: Op, library: Library) -> Support:
    names = {parameter.name for parameter in op.parameters}
    routes = ("", *(route for route in _routes(module, op) if route != NATIVE))
    dtypes = _dtypes(getattr(module, "DTYPES", None), op, library)
    try:
        accepted = inspect.signature(getattr(module, op.name)).parameters
    except ValueError:  # an extension function that publishes no signature
        return Support(dtypes, frozenset(names), routes=routes)
    keywords = names if any(each.kind is each.VAR_KEYWORD for each in accepted.values()) else names & set(accepted)
    for parameter in op.parameters:
        if parameter.default is REQUIRED and parameter.name not in keywords and parameter.name != "input_shape":
            raise UsageError(f"{op.name} must take the keyword {parameter.name!r}")
    for each in list(accepted.values())[len(op.tensors) :]:
        variadic = each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if each.default is each.empty and not variadic and each.name not in {*names, "out"}:
            raise UsageError(f"{op.name}: {unknown('parameter', each.name, sorted(names))}")
    out = accepted.get("out")
    return Support(dtypes, frozenset(keywords), out is not None, out is not None and out.default is out.empty, routes)


def _dtypes(declared: Any, op: Op, library: Library) -> tuple[DType, ...]:
    if isinstance(declared, Mapping):
        ops_matching(declared)
        by_glob = [names for glob, names in declared.items() if fnmatchcase(op.name, glob)]
        inherited = declared.get(op.forward.name) if op.forward else None
        declared = declared.get(op.name, by_glob[0] if by_glob else inherited)
    if declared is None:
        return tuple(dtype for dtype in op.dtypes if not dtype.quantized and library.has(dtype, by_default=True))
    wanted = {dtype_named(name) for name in ([declared] if isinstance(declared, str) else declared)}
    return tuple(dtype for dtype in op.dtypes if dtype in wanted and library.has(dtype, by_default=False))


def _routes(module: ModuleType, op: Op) -> Mapping[str, Callable[..., Any]]:
    routes: Mapping[str, Callable[..., Any]] = getattr(module, "ROUTES", {}).get(op.name, {})
    return routes


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
