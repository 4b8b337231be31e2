"""The generators of the built-in formulas."""

from opconform.conformance.families.formula.cases.attention import AttentionCases
from opconform.conformance.families.formula.cases.norms import norm_cases
from opconform.conformance.families.formula.cases.rows import ActivationCases, AxisCases
from opconform.oracle.ops.torch import activation, attention, norm, reduction, softmax

GENERATORS = {
    softmax: AxisCases,
    reduction: AxisCases,
    norm: norm_cases,
    activation: ActivationCases,
    attention: AttentionCases,
}
