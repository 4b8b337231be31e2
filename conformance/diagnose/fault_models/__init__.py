"""Fault models: each is a small variation on the oracle, and a fault that real kernels have had."""

from opconform.conformance.diagnose.fault_models import (
    averaging,
    interpolation,
    marks,
    max_pool,
    memory,
    numeric,
    pads,
    parameters,
    pool_windows,
    precision,
    quantized,
    rearranging,
    resize,
    sampling,
    space_batch,
    upsample,
)
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.oracle import Op

__all__ = ["CAUSES", "FAULT_MODELS", "FaultModel"]

# Where rules cannot be told apart, the earlier one gives its id to the finding.
FAULT_MODELS = {
    rule.id: rule
    for module in (
        max_pool,
        pool_windows,
        quantized,
        upsample,
        pads,
        space_batch,
        rearranging,
        parameters,
        resize,
        interpolation,
        averaging,
        sampling,
        numeric,
        memory,
        precision,
        marks,
    )
    for rule in module.FAULT_MODELS
}


CAUSES = [rule for rule in FAULT_MODELS.values() if rule.nameable]


def add_models_of(op: Op) -> None:
    """Those that follow from the parameters of a user's op."""
    for model in (*parameters.other_values([op]), *parameters.other_amounts(op)):
        if model.id not in FAULT_MODELS:
            FAULT_MODELS[model.id] = model
            CAUSES.append(model)
