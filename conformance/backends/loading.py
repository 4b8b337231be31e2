"""Imports a backend, in a worker, and reads its declarations."""

import difflib
import inspect
import pickle
import platform
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from opconform.conformance.backends.capabilities import MOST_SHAPES, NATIVE, Capabilities, Support, parse_domain
from opconform.conformance.backends.code import CodeWatcher
from opconform.conformance.backends.libraries import LIBRARIES, Library
from opconform.conformance.backends.precision import accumulator_precision, check_precisions, precisions_of
from opconform.conformance.backends.reference import ONNX_ENGINE, BackendRef
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.core.names import dtype_named, ops_matching
from opconform.conformance.core.user_code import error_with_line, import_user_code
from opconform.oracle import OPS, DType, Op
from opconform.oracle.parameters import REQUIRED

DEFAULT_TIMEOUT = 5.0
DECLARATIONS = (
    *("ARRAYS", "DEVICE", "DTYPES", "DOMAIN", "OPS", "RESULTS", "ACCUMULATE", "PRECISION", "ROUTES", "WRAPPER"),
    *("TIMEOUT", "BUDGET", "SHAPES", "VERSIONS", "NOTE", "UNSUPPORTED", "UNSUPPORTED_ERRORS"),
)


class _OtherSignature(UsageError):
    """A function has an op's name, and cannot be called as that op."""


@dataclass
class Backend:
    module: ModuleType
    library: Library
    capabilities: Capabilities
    watcher: CodeWatcher | None = None  # a built-in backend goes by its versions

    def __post_init__(self) -> None:
        declared = vars(self.module).get
        self.wrapper = declared("WRAPPER")  # is called with the function, and then its arguments
        self.compiler = declared("COMPILER")  # likewise, and returns a function of the tensors alone
        self.unsupported_errors = declared("UNSUPPORTED_ERRORS")  # a pattern
        self.has_strides = declared("HAS_STRIDES", True)
        self._routes = {op: _routes(self.module, op) for op in self.capabilities.ops}

    def function(self, op: Op, route: str) -> Callable[..., Any]:
        found: Callable[..., Any] = self._routes[op][route] if route else getattr(self.module, op.name)
        return found

    def code(self) -> dict[str, str]:
        return self.watcher.digests() if self.watcher else {}


def load(ref: BackendRef) -> Backend:
    """Loads a backend, or raises UsageError with one line on why it cannot run."""
    try:
        for register in ref.specs:
            register()
        watcher = None if ref.built_in else CodeWatcher(ref.folder)
        module = imported = import_backend(ref)
        if ref.is_onnx_engine:
            from opconform.conformance.backends.adapters.onnx_engine import backend_of_engine  # it needs ONNX

            module = backend_of_engine(imported)
        arrays = getattr(module, "ARRAYS", "torch")
        if arrays not in LIBRARIES:
            raise unknown("ARRAYS", arrays, LIBRARIES)
        library = LIBRARIES[arrays](str(getattr(module, "DEVICE", "cuda" if arrays == "cupy" else "cpu")))
        capabilities = _declared_capabilities(module, arrays, library, hidden=[NATIVE] if ref.built_in else [])
        if ref.is_onnx_engine and not _lists_ops(module):
            capabilities = replace(capabilities, may_decline_ops=True)
        if watcher:
            watcher.add_packages(imported)
            capabilities = replace(capabilities, code=watcher.digests())
        return Backend(module, library, capabilities, watcher)
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(error_with_line(error, ref.path)) from None


def import_backend(ref: BackendRef) -> ModuleType:
    """Imports the file or the module, and gives it its option."""
    search_path = [] if ref.built_in else [str(ref.folder), *ref.search_path]
    if ref.path or ref.module:
        module = import_user_code(Path(ref.path) if ref.path else ref.module, search_path)
    else:
        sys.path[:0] = search_path
        module = ModuleType(ref.label)
    if ref.pickled:
        vars(module).update(pickle.loads(ref.pickled))
    if hasattr(module, "configure") and (ref.built_in or ref.option):
        module.configure(ref.option)
    elif ref.option:
        raise UsageError(f"it takes no option, got {ref.option!r}")
    return module


def _declared_capabilities(module: ModuleType, arrays: str, library: Library, hidden: Sequence[str]) -> Capabilities:
    """Reads a backend's declarations. `hidden` names the routes that are not to be judged."""
    accumulate = getattr(module, "ACCUMULATE", "float32")
    with at("ACCUMULATE"):
        precision = accumulator_precision(accumulate)
    with at("PRECISION"):
        check_precisions(precisions := getattr(module, "PRECISION", {}))
    _check_routes(getattr(module, "ROUTES", {}))
    with at("RESULTS"):
        results = _declared_results(getattr(module, "RESULTS", {}))
    ops, helpers, listed = {}, [], _lists_ops(module)
    for op in _candidates(module):
        try:
            support = _support(module, op, library, hidden)
        except _OtherSignature as error:
            if listed or _is_defined_in(module, op.name):
                advice = "" if listed else "; if it is a helper, list the kernels in OPS"
                raise UsageError(f"{op.name} {error}{advice}") from None
            helpers.append(f"the imported {op.name} is taken for a helper, and not checked: to be the op, it {error}")
        else:
            declared = precisions_of(precisions, precision, op, support.dtypes)
            ops[op] = replace(support, precisions=declared, results=results.get(op, ()))
    if helpers and not ops:
        raise UsageError(f"it defines no op: {helpers[0]}")
    if not ops:
        own = [name for name, value in vars(module).items() if inspect.isfunction(value) and name[0] != "_"]
        if {"prepare", "run"} & set(own):
            raise UsageError(f"it defines no op; if it runs ONNX models, put {ONNX_ENGINE!r} before its name")
        raise UsageError("it defines no op" + (f": {unknown('op', own[0], OPS)}" if own else ""))
    timeout, budget = getattr(module, "TIMEOUT", DEFAULT_TIMEOUT), getattr(module, "BUDGET", 1.0)
    if not all(isinstance(number, int | float) and 0 < number < 1e6 for number in (timeout, budget)):
        raise UsageError("TIMEOUT and BUDGET must be positive numbers")
    shapes = getattr(module, "SHAPES", None)
    if shapes is not None and (type(shapes) is not int or not 0 < shapes <= MOST_SHAPES):
        raise UsageError(f"SHAPES must be a whole number from 1 to {MOST_SHAPES:,}")
    versions = getattr(module, "VERSIONS", None) or library.versions()
    capabilities = Capabilities(
        ops,
        arrays,
        library.device,
        storage=accumulate == "storage",
        versions={str(name): str(version) for name, version in versions.items()},
        hardware=library.hardware() or _processor(),
        timeout=timeout,
        budget=budget,
        note=str(getattr(module, "NOTE", "")),
        absent=dict(getattr(module, "UNSUPPORTED", {})),
        native=any(route in _routes(module, op) for op in ops for route in hidden),
        shapes=shapes,
        warnings=(*helpers, *_likely_mistakes(module, list(ops))),
        wrapped=getattr(module, "WRAPPER", None) is not None,
    )
    return capabilities.narrowed(parse_domain(getattr(module, "DOMAIN", {})))


def _lists_ops(module: ModuleType) -> bool:
    return isinstance(getattr(module, "OPS", None), list | tuple | set | str)


def _candidates(module: ModuleType) -> list[Op]:
    """Returns the ops that the file lists as its kernels, or else those whose names it has."""
    named = [op for op in OPS.values() if callable(getattr(module, op.name, None))]
    if not _lists_ops(module):
        if name := next((name for name in OPS if getattr(module, name, True) is None), None):
            raise UsageError(f"{name} is None, so it cannot be checked; if that is meant, list the kernels in OPS")
        return named
    with at("OPS"):
        for glob in (globs := _names(module.OPS)):
            if not set(ops_matching([glob])) & set(named):
                raise UsageError(f"there is no function {glob}")
        return [op for op in named if op in ops_matching(globs)]


def _is_defined_in(module: ModuleType, name: str) -> bool:
    """Whether the file itself makes the function, by `def`, a decorator, `partial` or a factory, and no import."""
    function = getattr(module, name)
    home = sys.modules.get(getattr(function, "__module__", None) or "", module)
    return home is module or not any(function is each for each in vars(home).values())


def _declared_results(table: Any) -> dict[Op, tuple[str, ...]]:
    if not isinstance(table, Mapping):
        raise UsageError(f'it is a table such as {{"grid_sample2d_backward": ["grad_input"]}}, got {table!r:.60}')
    declared = {}
    for glob, names in table.items():
        for op in ops_matching([glob]):
            for name in _names(names):
                if name not in op.results:
                    raise unknown(f"result of {op}:", name, op.results)
            declared[op] = tuple(name for name in op.results if name in _names(names))
    return declared


def _names(given: Any) -> list[str]:
    names = list(given) if isinstance(given, list | tuple | set) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"expected a list of names, got {given!r:.60}")
    return names


def _support(module: ModuleType, op: Op, library: Library, hidden: Sequence[str]) -> Support:
    names = {parameter.name for parameter in op.parameters}
    routes = ("", *(route for route in _routes(module, op) if route not in hidden))
    dtypes = _dtypes(getattr(module, "DTYPES", None), op, library)
    try:
        accepted = inspect.signature(getattr(module, op.name)).parameters
    except ValueError:  # an extension function that publishes no signature
        return Support(dtypes, frozenset(names), routes=routes)
    keywords = names if any(each.kind is each.VAR_KEYWORD for each in accepted.values()) else names & set(accepted)
    for parameter in op.parameters:
        if parameter.default is REQUIRED and parameter.name not in keywords and parameter.role != "shape":
            raise _OtherSignature(f"must take the keyword {parameter.name!r}")
    tensors, rest = list(accepted.values())[: len(op.tensors)], list(accepted.values())[len(op.tensors) :]
    for each in rest:
        variadic = each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if each.default is each.empty and not variadic and each.name not in {*names, "out"}:
            raise _OtherSignature(f"must not need an {unknown('parameter', each.name, sorted(names))}")
    if not any(each.kind is each.VAR_POSITIONAL for each in tensors):
        positional = [each for each in tensors if each.kind < each.VAR_POSITIONAL and each.name not in names]
        if len(positional) < len(op.tensors):
            raise _OtherSignature(f"must take {' and '.join(op.tensors)} by position")
    out = accepted.get("out")
    return Support(dtypes, frozenset(keywords), out is not None, out is not None and out.default is out.empty, routes)


def _dtypes(declared: Any, op: Op, library: Library) -> tuple[DType, ...]:
    if isinstance(declared, Mapping):
        ops_matching(declared)
        by_glob = [names for glob, names in declared.items() if fnmatchcase(op.name, glob)]
        inherited = declared.get(op.forward_op.name) if op.is_backward else None
        declared = declared.get(op.name, by_glob[0] if by_glob else inherited)
    if declared is None:
        return tuple(dtype for dtype in op.dtypes if not dtype.quantized and library.has(dtype, by_default=True))
    wanted = {dtype_named(name) for name in ([declared] if isinstance(declared, str) else declared)}
    return tuple(dtype for dtype in op.dtypes if dtype in wanted and library.has(dtype, by_default=False))


def _routes(module: ModuleType, op: Op) -> Mapping[str, Callable[..., Any]]:
    tables = getattr(module, "ROUTES", {}).items()
    return {route: function for key, table in tables if op in _ops_of(key) for route, function in table.items()}


@cache
def _ops_of(key: str) -> list[Op]:
    return ops_matching([key])


def _check_routes(routes: Any) -> None:
    tables: Any = routes.values() if isinstance(routes, Mapping) else [None]
    for table in tables:
        named = isinstance(table, Mapping) and all(isinstance(name, str) and name for name in table)
        if not named or not all(map(callable, table.values())):
            raise UsageError("ROUTES must be {op: {name: function}}")
    with at("ROUTES"):
        ops_matching(routes)


def _likely_mistakes(module: ModuleType, defined: Sequence[Op]) -> Iterator[str]:
    """Yields a warning for whatever looks as if it were meant to be checked, and will not be."""
    declared = vars(module)
    used = [getattr(module, op.name) for op in defined] + [f for op in defined for f in _routes(module, op).values()]
    public = {name: value for name, value in declared.items() if callable(value) and name[0] != "_"}
    for name, value in public.items():
        if not _lists_ops(module) and name not in OPS and all(value is not each for each in used):
            near = difflib.get_close_matches(name.lower(), OPS, n=1, cutoff=0.85)
            if near and OPS[near[0]] not in defined:
                yield f"{name} is not an op, so it is not checked; did you mean {near[0]!r}?"
    for key in declared.get("ROUTES", {}):
        if not set(_ops_of(key)) & set(defined):
            yield f"the routes of {key} are not checked, since it has no function of that name"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
