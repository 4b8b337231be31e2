"""Finds the source's own weights for those that an export has rounded, folded or laid out otherwise."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import along_axis, axis_orders
from opconform.conformance.verify.align.noise import HALF
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, is_real, plain_name

_SAMPLES = 64
_FEWEST_TO_TELL = 16  # Smaller constants may round to the same values by chance.
_FOLDING_ERROR = 1e-5


class SourceConstants:
    def __init__(self, source: Graph) -> None:
        self._by_size: dict[int, list[Array]] = defaultdict(list)
        arrays = [each for name, each in source.values.items() if name not in source.activations and is_real(each)]
        for step in source.steps:
            arrays += folded_parameters(source, step) or ()
        for array in arrays:
            self._by_size[array.size].append(array)

    def original_of(self, rounded: Array, tolerance: Array | float, largest: float = np.inf) -> Array | None:
        """Returns the constant that is within the tolerance in every element, once it is clamped to `largest`."""
        if not rounded.size:
            return None
        finite = np.abs(rounded[np.isfinite(rounded)])
        limit = np.broadcast_to(tolerance + _FOLDING_ERROR * finite.max(initial=0), rounded.shape)
        places = np.linspace(0, rounded.size - 1, min(rounded.size, _SAMPLES)).astype(int)

        def fits(candidate: Array, own: Array, allowed: Array) -> bool:
            with np.errstate(invalid="ignore"):
                near = np.abs(np.clip(candidate, -largest, largest) - own) <= allowed
            return bool((near | (candidate == own)).all())

        candidates = (
            view for each in self._by_size.get(rounded.size, ()) for view in transpositions(each, rounded.shape)
        )
        likely = [each for each in candidates if fits(each.flat[places], rounded.flat[places], limit.flat[places])]
        likely.sort(key=lambda each: float(np.abs(np.nan_to_num(each.flat[places]) - rounded.flat[places]).max()))
        fitting = (np.array(each, np.float32, order="C") for each in likely if fits(each, rounded, limit))
        best = next(fitting, None)
        if best is not None and rounded.size < _FEWEST_TO_TELL and any((each != best).any() for each in fitting):
            return None
        return best


def transpositions(array: Array, shape: tuple[int, ...]) -> Iterator[Array]:
    """Yields each transposition that has a shape, axes of size 1 aside."""
    array, wanted = np.squeeze(array), tuple(n for n in shape if n != 1)
    for order in axis_orders(array.ndim):
        if (view := array.transpose(order)).shape == wanted:
            yield view.reshape(shape)


def own_parameters(graph: Graph, step: Step) -> tuple[Array, Array | None] | None:
    """Returns the weights of a convolution or a product, and its bias if it has one."""
    if step.kind not in WEIGHTED or not (name := graph.weights(step)):
        return None
    biases = [graph.real(each) for each in graph.constants(step) if each != name and graph.values[each].ndim == 1]
    return graph.real(name), next(iter(biases), None)


def folded_parameters(graph: Graph, step: Step) -> tuple[Array, Array] | None:
    """Returns the weights and the bias of a step with the batch normalization after it folded in."""
    readers = graph.consumers.get(step.outputs[0], ()) if step.outputs else ()
    norm = next((each for each in readers if "batchnorm" in plain_name(each.op)), None)
    if norm is None or (own := own_parameters(graph, step)) is None:
        return None
    weights, bias = own
    vectors = [graph.real(name) for name in graph.constants(norm) if graph.values[name].ndim == 1]
    if len(vectors) not in (2, 4):
        return None
    *affine, mean, variance = vectors
    scale, offset = affine or (np.ones_like(mean), np.zeros_like(mean))
    factors = scale / np.sqrt(variance + np.float32(norm.attributes.get("epsilon", 1e-5)))
    transposed = step.attributes.get("transposed") or step.op == "ConvTranspose" or step.op in ("addmm", "mm")
    axis = int(bool(transposed))
    if weights.shape[axis] != len(factors):
        return None
    return weights * along_axis(factors, axis, weights.ndim), ((0 if bias is None else bias) - mean) * factors + offset


def weights_look_alike(ours: Array, theirs: Array) -> bool:
    """Tests one channel quickly, in a way that holds in any layout and with a normalization folded in."""

    def profiles(weights: Array) -> list[Array]:
        channels = (np.sort(abs(each.astype(float)), None) for each in (weights[0], weights[..., 0]))
        return [each / each[-1] for each in channels if each.size > 3 and each[0] < each[-1]]

    pairs = product(profiles(ours), profiles(theirs)) if ours.size == theirs.size > 0 else ()
    return any(a.size == b.size and np.allclose(a, b, rtol=0, atol=2 * HALF) for a, b in pairs)
