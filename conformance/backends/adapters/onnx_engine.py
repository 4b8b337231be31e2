"""Makes a backend of any ONNX engine, from the models of one node that the built-in engines get."""

import sys
from collections.abc import Iterator
from functools import partial
from importlib import metadata
from types import ModuleType

from opconform.conformance.backends.frameworks.onnx_engine import engine_results, on_engine
from opconform.conformance.backends.loading import DECLARATIONS
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.families import spellings

_DECLARATIONS = [name for name in DECLARATIONS if name not in ("ARRAYS", "DEVICE", "DOMAIN", "ROUTES", "WRAPPER")]
_OPS = {name: each for name, each in spellings("onnx").items() if name.startswith(("onnx_", "ROUTES"))}
_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_DOMAIN = {"invalid": False, "elements": {"max": 2**26}}  # ONNX does not ask an engine to refuse anything


def _check_engine(engine: ModuleType) -> None:
    if not callable(getattr(engine, "prepare" if hasattr(engine, "prepare") else "run", None)):
        raise UsageError("an ONNX engine needs a function prepare(model, device), or run(model, inputs)")


def backend_of_engine(engine: ModuleType) -> ModuleType:
    """Returns a backend with each `onnx_*` op, and with whatever the engine's module declares."""
    _check_engine(engine)
    domain = getattr(engine, "DOMAIN", {})
    backend = ModuleType(engine.__name__)
    vars(backend).update(
        _OPS,
        ARRAYS="numpy",
        DTYPES=["float32", "float16", "float64", "bool", *_INTEGERS],
        DOMAIN=_DOMAIN | domain if isinstance(domain, dict) else domain,
        BUDGET=0.4,
        TIMEOUT=30,
        HAS_STRIDES=False,
        VERSIONS=dict(_versions(engine)),
        WRAPPER=partial(on_engine, engine),
        RUN_MODEL=partial(engine_results, engine),
    )
    vars(backend).update({name: getattr(engine, name) for name in _DECLARATIONS if hasattr(engine, name)})
    return backend


def _versions(engine: ModuleType) -> Iterator[tuple[str, str]]:
    """Yields the version of each library that the engine's module is in or names, and then ONNX's."""
    used = [engine, *vars(engine).values()]
    names = (each.__name__ if isinstance(each, ModuleType) else getattr(each, "__module__", "") for each in used)
    tops = dict.fromkeys(str(name).partition(".")[0] for name in names)
    for top in [*(top for top in tops if top not in (*sys.stdlib_module_names, "numpy", "onnx")), "onnx"]:
        if version := getattr(sys.modules.get(top), "__version__", None) or _installed_version(top):
            yield top, str(version)


def _installed_version(name: str) -> str:
    try:
        return metadata.version(name) if name in sys.modules else ""
    except metadata.PackageNotFoundError:
        return ""
