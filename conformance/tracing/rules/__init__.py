"""For each of ATen's ops, the primitives that it stands for."""

from opconform.conformance.tracing.rules import layers, losses, movement, planned, pointwise, reductions
from opconform.conformance.tracing.rules.table import RULES

__all__ = ["RULES", "layers", "losses", "movement", "planned", "pointwise", "reductions"]
