"""Every fault model, by the id that findings and known divergences give it."""

from opconform.conformance.core.families import family_modules
from opconform.conformance.diagnose.fault_models import marks, memory, numeric, parameters, precision, quantized
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.formulas.edits import parse_edit
from opconform.conformance.diagnose.inference.rules import parse_rule
from opconform.oracle import Op

# Where models cannot be told apart, the earlier one gives its id to the finding.
_MODULES = [*family_modules("faults"), quantized, parameters, numeric, memory, precision, marks]
FAULT_MODELS: dict[str, FaultModel] = {model.id: model for module in _MODULES for model in module.FAULT_MODELS}
CAUSES = [model for model in FAULT_MODELS.values() if model.nameable]


def add_models_of(op: Op) -> None:
    """Adds the models that follow from the parameters of a user's op."""
    for model in (*parameters.other_values([op]), *parameters.other_amounts(op)):
        if model.id not in FAULT_MODELS:
            FAULT_MODELS[model.id] = model
            CAUSES.append(model)


def fault_model(cause: str) -> FaultModel:
    """Returns the model that has an id, or else that of an edit's or a rule's text. Raises ValueError if none has."""
    return FAULT_MODELS.get(cause) or (parse_edit(cause) or parse_rule(cause)).model()
