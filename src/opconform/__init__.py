"""A conformance harness for tensor operators.

The names in `__all__` are the public API. Each loads on first use, so that importing the package is free.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opconform import gpu_impl
    from opconform.conformance.api import spec, strategies
    from opconform.conformance.api.calls import assert_conforms, evaluate
    from opconform.conformance.api.run import run
    from opconform.conformance.api.suite import suite
    from opconform.conformance.api.verify import verify
    from opconform.conformance.verify.audit.pytorch import record
    from opconform.oracle import InvalidCase

__version__ = "2.0.0"
__all__ = [
    "InvalidCase",
    "assert_conforms",
    "evaluate",
    "gpu_impl",
    "record",
    "run",
    "spec",
    "strategies",
    "suite",
    "verify",
]

# ONNX Runtime uploads telemetry unless it finds this when it loads. Every process of ours starts with this import.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

_MODULES = {"gpu_impl": "gpu_impl", "spec": "conformance.api.spec", "strategies": "conformance.api.strategies"}
_HOMES = {
    "InvalidCase": "oracle",
    "assert_conforms": "conformance.api.calls",
    "evaluate": "conformance.api.calls",
    "record": "conformance.verify.audit.pytorch",
    "run": "conformance.api.run",
    "suite": "conformance.api.suite",
    "verify": "conformance.api.verify",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"opconform.{_MODULES[name]}")
        if name in _HOMES:
            return getattr(import_module(f"opconform.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'opconform' has no attribute {name!r}")
