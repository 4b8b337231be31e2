"""Finds the nodes that are random at run time."""

import re

from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.graph import Graph, Step

_RANDOM = re.compile(r"(stateless)?rand.*|bernoulli|multinomial|normal|uniform|nativedropout")
_DEFAULT_RATIO = 0.5


def random_steps(graph: Graph) -> list[Step]:
    """Returns those that lead to an output. A node counts if one inside its subgraphs is random."""
    steps = graph.steps_for(graph.outputs)
    plain = {step: [op.lower().replace("_", "") for op in (step.op, *step.inner_ops)] for step in steps}
    return [step for step in steps if any(map(_RANDOM.fullmatch, plain[step])) or _dropped_share(graph, step)]


def _dropped_share(graph: Graph, step: Step) -> float:
    """It is 0 for anything but an ONNX Dropout in training mode."""
    if step.op != "Dropout":
        return 0
    ratio, training = (graph.values.get(name) for name in [*step.native.input[1:], "", ""][:2])
    if training is None or not training.any():
        return 0
    return _DEFAULT_RATIO if ratio is None else float(ratio.item())


def dropout_fault(graph: Graph, step: Step) -> Fault | None:
    if not (share := _dropped_share(graph, step)):
        return None
    cause = f"it has training_mode=true, so it zeroes {share:.0%} of its input at random, and the source does not"
    return Fault(step, "random", cause, "export with the model in eval mode")
