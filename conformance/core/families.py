"""The one way in which the engine reaches what is known of a family of ops.

A family is a folder of `families/`. It needs none of these modules, and may have any:

| Module | Exports | Which is |
| --- | --- | --- |
| `cases` | `GENERATORS` | The class that draws the cases of each of its files in `oracle/ops/` |
| `facts` | `FACTS` | The facts that only its ops have |
| `faults` | `FAULT_MODELS` | The models of its faults |
| `formulas` | `recipes(case)` | The usual ways to write a kernel for a call, as formulas |
| `probes` | `probes()` | The small calls that show a backend's conventions |
| `dialects` | `guesses(case)` | The calls of other dialects that may mean the same |
| `equivalents` | `calls(draw)` | The calls that the report translates, and what may mean the same |
| A framework's name | A function for each op, and any `ROUTES` | Its ops as that framework spells them |
"""

from collections import ChainMap
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from opconform.oracle import BUILT_IN_OPS
from opconform.oracle.registry import FAMILIES

_PACKAGE = "opconform.conformance.families"


@cache
def family_module(family: str, name: str) -> ModuleType | None:
    found = find_spec(f"{_PACKAGE}.{family}") and find_spec(f"{_PACKAGE}.{family}.{name}")
    return import_module(found.name) if found else None


def family_modules(name: str) -> list[ModuleType]:
    """Returns the module of this name from each family that has one."""
    return [module for family in (*FAMILIES, "own") if (module := family_module(family, name))]


def spellings(*frameworks: str) -> dict[str, Any]:
    """Returns the frameworks' function for each op, and their `ROUTES`, as the names of a backend file.

    A function that is named after a definition, such as `max_pool`, serves each of its ops that has none of its own.
    """
    modules = [vars(module) for framework in frameworks for module in family_modules(framework)]
    named = ChainMap(*modules)
    found = {"ROUTES": {op: routes for each in modules for op, routes in each.get("ROUTES", {}).items()}}
    for op in BUILT_IN_OPS.values():
        shared = op.definition.plan.__name__ + ("_backward" if op.is_backward else "")
        if function := named.get(op.name) or named.get(shared):
            found[op.name] = function
    return found
