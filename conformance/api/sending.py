"""Turns functions that live in this process, as in a script or a notebook, into a backend that a worker can load."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

import cloudpickle

from opconform.conformance.backends.loading import DECLARATIONS
from opconform.conformance.backends.reference import BackendRef, worth_preloading
from opconform.conformance.core.errors import UsageError, first_line, unknown
from opconform.oracle import OPS

FUNCTIONS = "functions"  # what reports and known divergences call a dict


def added_folders() -> tuple[str, ...]:
    """Returns the folders that this program has put on its path, which a backend may need too."""
    return tuple(folder for folder in sys.path if folder and not folder.startswith((sys.prefix, sys.base_prefix)))


def backend_of_functions(given: Mapping[str, Any], declared: Mapping[str, Any]) -> BackendRef:
    """`given` has a function for each op, and may have declarations under their usual names."""
    for name, value in given.items():
        if name not in OPS and name not in DECLARATIONS:
            raise unknown("op", name, [*OPS, *DECLARATIONS])
        if name in OPS and not callable(value):
            raise UsageError(f"{name} needs a function, got {value!r:.60}")
    if not (functions := {name: value for name, value in given.items() if name in OPS}):
        raise UsageError("the dict has no function for any op")
    pickled = _pickled({"OPS": list(functions), **declared, **given})
    expressions = tuple((name, _expression_for(name, value, given)) for name, value in given.items())
    preload = worth_preloading(pickled + (b"\nimport torch" if declared.get("ARRAYS", "torch") == "torch" else b""))
    return BackendRef(
        FUNCTIONS, FUNCTIONS, preload=preload, search_path=added_folders(), pickled=pickled, expressions=expressions
    )


def backend_of_module(module: ModuleType) -> BackendRef:
    """A worker imports the module if it can. It then takes the kernels and declarations as they are in this process."""
    names = {name: value for name, value in vars(module).items() if name in OPS or name in DECLARATIONS}
    if not _is_importable(module):
        return backend_of_functions(
            {name: each for name, each in names.items() if name not in OPS or callable(each)}, {}
        )
    sendable = {}
    for name, value in names.items():
        with suppress(UsageError):  # The module's own file makes it, as it does a handle of a C library.
            _pickled({name: value})
            sendable[name] = value
    name = module.__name__
    preload = worth_preloading(b"import torch" if names.get("ARRAYS", "torch") == "torch" else b"")
    return BackendRef(name, name, name, preload=preload, search_path=added_folders(), pickled=_pickled(sendable))


def _pickled(names: Mapping[str, Any]) -> bytes:
    with _by_value(list(names.values())):
        for name, value in names.items():
            try:
                cloudpickle.loads(cloudpickle.dumps(value))  # A handle of a C library fails only as it is loaded.
            except Exception as error:
                advice = "define it in a file of its own, and import it from there"
                raise UsageError(f"{name} cannot be sent to a worker ({first_line(error)}); {advice}") from None
        return bytes(cloudpickle.dumps(dict(names)))


@contextmanager
def _by_value(values: list[Any]) -> Iterator[None]:
    """Has functions sent whole if a worker could not import their module, as with a file of pytest's."""
    functions = [getattr(each, "func", each) for each in values]
    homes = {sys.modules.get(getattr(each, "__module__", None) or "") for each in functions}
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [each for each in homes if each and each.__name__ not in already and not _is_importable(each)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _is_importable(module: ModuleType) -> bool:
    """Whether a fresh process would get this module by its name, and not run this program again in doing so."""
    if module.__name__ == "__main__" or module.__spec__ is None or getattr(module.__spec__, "_initializing", False):
        return False
    if type(module.__spec__.loader).__module__.startswith(
        "_pytest"
    ):  # a file of tests, which may start runs of its own
        return False
    top = module.__name__.partition(".")[0]
    origin = getattr(getattr(sys.modules.get(top), "__spec__", None), "origin", None)
    finders = [each for each in sys.meta_path if each is PathFinder or "editable" in repr(each).lower()]
    found = next(filter(None, (each.find_spec(top, None) for each in finders)), None)
    return top in sys.builtin_module_names or (found is not None and found.origin == origin)


def _expression_for(name: str, value: Callable[..., Any], given: Mapping[str, Any]) -> str:
    """Returns how a repro finds a function again: in its module, which for a notebook is the one that runs it."""
    for module in (getattr(value, "__module__", None), "__main__"):
        for key, each in list(vars(sys.modules[module]).items()) if module in sys.modules else ():
            if (each is value or each is given) and not key.startswith("_"):
                found = f"getattr(importlib.import_module({module!a}), {key!a})"
                return found if each is value else f"{found}[{name!a}]"
    return f"kernels[{name!a}]"
