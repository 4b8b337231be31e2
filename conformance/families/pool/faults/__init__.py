"""Faults of pools."""

from opconform.conformance.families.pool.faults import max_pool, windows

FAULT_MODELS = [*max_pool.FAULT_MODELS, *windows.FAULT_MODELS]
