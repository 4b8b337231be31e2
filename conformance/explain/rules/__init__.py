"""Rival rules: each is a small variation on the oracle, and a fault that real kernels have had."""

from opconform.conformance.explain.rules import max_pool, memory, numeric, pads, parameters, space_batch, upsample
from opconform.conformance.explain.rules.rule import Rule

__all__ = ["CAUSES", "RULES", "Rule"]

# Where rules cannot be told apart, the earlier one gives its id to the finding.
RULES = {
    rule.id: rule
    for module in (max_pool, upsample, pads, space_batch, parameters, numeric, memory)
    for rule in module.RULES
}


CAUSES = [rule for rule in RULES.values() if rule.nameable]
