"""Faults of the rearranging ops."""

from opconform.conformance.families.rearrange.faults import shuffles, space_batch

FAULT_MODELS = [*space_batch.FAULT_MODELS, *shuffles.FAULT_MODELS]
