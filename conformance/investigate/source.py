"""The code with which a repro reaches its backend: an import of the user's file, or a copy of an adapter."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

from opconform.conformance.backends.reference import ADAPTERS, BackendRef
from opconform.conformance.core.case import Case
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.workers.server import Session
from opconform.oracle import Op

_COPIED = ("opconform.conformance.backends", "opconform.conformance.families")  # where the built-in backends' code is


class Source(NamedTuple):
    imports: list[str]
    definitions: list[str]
    callee: str  # the start of the call, up to its first tensor


def source_for(runner: CaseRunner, case: Case) -> Source:
    backend = runner.backend
    if not (backend.ref.built_in or backend.ref.is_onnx_engine):
        return users_source(backend.ref, case, backend.capabilities.wrapped)
    runner.worker.prepare()
    source: Source = runner.worker.ask(_built_in_source, case.op, case.route)
    return _with_engine(backend.ref, source) if backend.ref.is_onnx_engine else source


def _built_in_source(session: Session, op: Op, route: str) -> Iterator[Source]:
    """Copies what a built-in backend, or the adapter of an ONNX engine, does for an op. It runs in a worker."""
    source, backend = Source([], [], ""), session.backend
    own = backend.function(op, route)
    if isinstance(own, partial):
        source.imports.append("from functools import partial")
        callee = f"partial({', '.join(_copy(each, source) for each in (own.func, *own.args))})"
    else:
        callee = _copy(own, source)
    if isinstance(backend.wrapper, partial):  # it is bound to the user's ONNX engine
        callee = f"{_copy(backend.wrapper.func, source)}(backend, {callee}, "
    else:
        callee = f"{_copy(backend.wrapper, source)}({callee}, " if backend.wrapper else f"{callee}("
    yield source._replace(callee=callee)


def _with_engine(ref: BackendRef, source: Source) -> Source:
    """Adds the code that loads a user's ONNX engine."""
    imports, lines = _loading(ref)
    return Source([*source.imports, *imports], ["\n".join(lines), *source.definitions], source.callee)


def _loading(ref: BackendRef) -> tuple[list[str], list[str]]:
    """Returns the imports and the lines that bind `backend`. A file goes by its path, since its name may be taken."""
    if ref.path:
        imports = ["import os", "import sys", "import types"]
        lines = [
            f"path = os.path.abspath({ref.relative!a} if os.path.isfile({ref.relative!a}) else {ref.path!a})",
            f"sys.path[:0] = [os.path.dirname(path){''.join(f', {each!a}' for each in ref.search_path)}]",
            'backend = sys.modules["backend_under_test"] = types.ModuleType("backend_under_test")',
            "backend.__file__ = path",
            'with open(path, "rb") as file:',
            '    exec(compile(file.read(), path, "exec"), vars(backend))',
        ]
    elif not ref.module:
        imports = ["import importlib", "import sys", "import types"]
        lines = [
            "# Run this where the functions are defined, as exec(script, {}). `kernels` stands for your dict.",
            f"sys.path += {list(ref.search_path)!a}",
            f"backend = types.SimpleNamespace({', '.join(map('='.join, ref.expressions))})",
        ]
    else:
        imports = ["import importlib", "import os", "import sys"]
        lines = [
            f"sys.path[:0] = [os.getcwd(){''.join(f', {each!a}' for each in ref.search_path)}]",
            f"backend = importlib.import_module({ref.module!a})",
        ]
    if ref.option:
        lines.append(f"backend.configure({ref.option!a})")
    return imports, lines


def users_source(ref: BackendRef, case: Case, wrapped: bool) -> Source:
    used = (case.op.name, "WRAPPER" if wrapped else "", "ROUTES" if case.route else "")
    imports, lines = _loading(replace(ref, expressions=tuple(each for each in ref.expressions if each[0] in used)))
    if ref.is_onnx_engine:  # No worker is at hand to copy the adapter.
        imports.append(f"from {ADAPTERS}.onnx_engine import backend_of_engine")
        lines.append("backend = backend_of_engine(backend)")
    function = f"backend.{case.op.name}"
    if case.route:
        imports.append("import fnmatch")
        lines.append(
            f"routes = {{name: f for ops, each in backend.ROUTES.items() if fnmatch.fnmatchcase({case.op.name!a}, ops)"
            " for name, f in each.items()}"
        )
        function = f"routes[{case.route!a}]"
    return Source(imports, ["\n".join(lines)], f"backend.WRAPPER({function}, " if wrapped else f"{function}(")


def _copy(function: Callable[..., Any], source: Source) -> str:
    """Adds a function to `source`, with what it uses of its module, and returns its name."""
    module = sys.modules[function.__module__]
    if not module.__name__.startswith(_COPIED) or function.__qualname__ != function.__name__:
        source.imports.append(f"from {module.__name__} import {function.__name__}")
        return function.__name__
    statements = _statements_by_name(module)
    seen: set[str] = set()

    def add(name: str) -> None:
        if name in seen or name not in statements:
            return
        seen.add(name)
        if inspect.isfunction(value := getattr(module, name)) and value.__module__ != module.__name__:
            _copy(value, source)
            return
        statement = _unannotated(statements[name])
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                add(node.id)
        text = f"{name} = {value!a}" if isinstance(value, str) else ast.unparse(statement)
        (source.imports if isinstance(statement, ast.Import | ast.ImportFrom) else source.definitions).append(text)

    add(function.__name__)
    return function.__name__


@cache
def _statements_by_name(module: ModuleType) -> dict[str, ast.stmt]:
    return {name: each for each in ast.parse(inspect.getsource(module)).body for name in _bound_by(each)}


def _bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name for alias in statement.names]
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return (
        [each.id for each in statement.targets if isinstance(each, ast.Name)]
        if isinstance(statement, ast.Assign)
        else []
    )


def _unannotated(statement: ast.stmt) -> ast.stmt:
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return ast.copy_location(ast.Assign([statement.target], statement.value), statement)
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return statement
