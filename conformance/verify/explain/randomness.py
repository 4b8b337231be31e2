"""Finds the nodes that are random at run time."""

import re
from collections.abc import Iterator, Sequence

from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.graph import Graph, Step, first_names, plain_name

_RANDOM = re.compile(r"(stateless)?rand.*|bernoulli|multinomial|normal|uniform|nativedropout")
_DEFAULT_RATIO = 0.5


def random_steps(graph: Graph) -> list[Step]:
    """Returns the random steps that lead to an output. A node counts if one in its subgraphs is random."""
    steps = graph.steps_for(graph.outputs)
    plain = {step: map(plain_name, (step.op, *step.inner_ops)) for step in steps}
    return [step for step in steps if any(map(_RANDOM.fullmatch, plain[step])) or _dropped_share(graph, step)]


def _dropped_share(graph: Graph, step: Step) -> float:
    """Returns the ratio of an ONNX Dropout in training mode, and 0 for any other step."""
    if step.op != "Dropout":
        return 0
    ratio, training = (graph.values.get(name) for name in first_names(step.native.input[1:], 2))
    if training is None or not training.any():
        return 0
    return _DEFAULT_RATIO if ratio is None else float(ratio.item())


def dropout_faults(graph: Graph, steps: Sequence[Step]) -> Iterator[Fault]:
    for step in steps:
        if share := _dropped_share(graph, step):
            zeroes = f"it zeroes {share:.0%} of its input at random"
            cause = f"it has training_mode=true, so {zeroes}, and the source does not"
            yield Fault(step, "random", cause, "export with the model in eval mode")
