"""The faults of formulas that are more than one edit of a step, or that have a name of their own."""

from opconform.conformance.families.formula.faults import arithmetic, attention, engines, norms

FAULT_MODELS = [*norms.FAULT_MODELS, *attention.FAULT_MODELS, *arithmetic.FAULT_MODELS, *engines.FAULT_MODELS]
