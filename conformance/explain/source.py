"""The code with which a repro reaches its backend: an import of the user's file, or a copy of an adapter."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from opconform.conformance.backends.target import ADAPTERS, Target
from opconform.conformance.case import Case
from opconform.conformance.workers.server import Session


class Source(NamedTuple):
    imports: list[str]
    definitions: list[str]
    callee: str  # the start of the call, up to its first tensor


def source_of(session: Session, target: Target, case: Case) -> Iterator[Source]:
    """Runs in a worker."""
    source, backend = Source([], [], ""), session.backend
    if not target.built_in:
        yield _users(target, case)
        return
    names = [
        _copy(function, source) for function in (backend.wrapper, backend.function(case.op, case.route)) if function
    ]
    yield source._replace(callee=f"{names[0]}({''.join(f'{name}, ' for name in names[1:])}")


def _users(target: Target, case: Case) -> Source:
    folders = f", {str(Path(target.path).parent)!a}" if target.path else ""
    name = Path(target.path).stem if target.path else target.module
    imports = ["import importlib", "import os", "import sys"]
    lines = [f"sys.path += [os.getcwd(){folders}]", f"backend = importlib.import_module({name!a})"]
    if target.option:
        lines.append(f"backend.configure({target.option!a})")
    callee = f"backend.ROUTES[{case.op.name!a}][{case.route!a}](" if case.route else f"backend.{case.op.name}("
    return Source(imports, ["\n".join(lines)], callee)


def _copy(function: Callable[..., Any], source: Source) -> str:
    """Adds a function to `source`, with what it uses of its module, and returns its name."""
    module = sys.modules[function.__module__]
    if not module.__name__.startswith(ADAPTERS) or function.__qualname__ != function.__name__:
        source.imports.append(f"from {module.__name__} import {function.__name__}")
        return function.__name__
    statements = {
        name: statement for statement in ast.parse(inspect.getsource(module)).body for name in _bound_by(statement)
    }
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


def _bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name for alias in statement.names]
    return (
        [each.id for each in statement.targets if isinstance(each, ast.Name)]
        if isinstance(statement, ast.Assign)
        else []
    )


def _unannotated(statement: ast.stmt) -> ast.stmt:
    for node in ast.walk(statement):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    return statement
