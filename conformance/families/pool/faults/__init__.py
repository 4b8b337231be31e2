"""Faults of pools."""

from opconform.conformance.families.pool.faults import averaging, max_pool, windows

FAULT_MODELS = [*max_pool.FAULT_MODELS, *windows.FAULT_MODELS, *averaging.FAULT_MODELS]
