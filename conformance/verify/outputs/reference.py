"""Runs the source on each sample, and keeps its outputs with what its graph says of their channels and parts."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError
from opconform.conformance.verify.align.matching import axis_orders
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, is_real
from opconform.conformance.verify.load.inputs import Sample
from opconform.conformance.verify.load.masks import masked_elements
from opconform.conformance.verify.load.sizes import larger_samples, smaller_samples, untried_axes
from opconform.conformance.verify.load.sources import Source, blamed_on
from opconform.conformance.verify.outputs.error import Expected

_SHUFFLES = 3
_MOST_BY_CHANCE = 3  # elements that may all be near zero
_FLOOR = 0.5  # of the usual norm of a small output
_DEEPEST = 12  # steps back from an output


@dataclass(eq=False)
class Trial:
    """A sample, and the outputs that the source gives on it."""

    sample: Sample
    expected: list[Expected]


class Reference:
    def __init__(self, source: Source, label: str, export: Export, samples: Sequence[Sample], random: bool) -> None:
        self.source, self.label, self.random = source, label, random
        self.notes: list[str] = []
        self._latest: tuple[Sample, Graph] | None = None
        # The first sample runs last, so that its record is still there for the search for a node.
        self.trials = [self._trial(each) for each in reversed(samples)][::-1]
        first = self._latest
        self.labels = list(self.recorded(samples[0]).labels)
        if any(len(each.expected) != len(self.labels) for each in self.trials):
            raise UsageError(f"{label} does not return the same outputs on every sample")
        self._add_other_sizes(export, samples)
        self._set_floors()
        self._latest = first

    def recorded(self, sample: Sample) -> Graph:
        """Returns every value of the source on a sample. Only the latest record is kept, since each is large."""
        if self._latest is None or self._latest[0] is not sample:
            self._latest = None
            with blamed_on(self.label, "does not run", str(Path(self.label.rpartition(":")[0]).resolve())):
                graph = self.source.record([each.array for each in sample.inputs], [each.key for each in sample.inputs])
            if not graph.outputs:
                raise UsageError(f"{self.label} returns no tensor")
            self._latest = sample, graph
        return self._latest[1]

    def _trial(self, sample: Sample) -> Trial:
        graph, channels_last = self.recorded(sample), self.source.channels_last
        expected = []
        for name in graph.outputs:
            parts, axes = _concatenated_parts(graph, name, _DEEPEST), _channel_axes(graph, name, channels_last)
            expected.append(Expected(graph.values[name], parts, axes))
        return Trial(sample, expected)

    def _first_that_runs(self, samples: Iterable[Sample]) -> Trial | None:
        for sample in samples:
            with contextlib.suppress(UsageError):
                if len((trial := self._trial(sample)).expected) == len(self.labels):
                    return trial
        return None

    def _add_other_sizes(self, export: Export, samples: Sequence[Sample]) -> None:
        if not (axes := untried_axes(export, samples)):
            return
        found = (self._first_that_runs(each(samples, axes)) for each in (larger_samples, smaller_samples))
        if added := [each for each in found if each]:
            self.notes.append(f"Its dynamic axes were also tried at {'; and at '.join(x.sample.label for x in added)}.")
        self.trials += added
        if left := untried_axes(export, [each.sample for each in self.trials]):
            inputs = samples[0].inputs
            names = ", ".join(f"axis {k} of {inputs[place].key or f'input {place + 1}'}" for place, k in left)
            self.notes.append(f"Dynamic, but tried at one size, since the source took no other that was made: {names}.")

    def _set_floors(self) -> None:
        """Gives each tiny output a floor from its usual size, since a few elements may be near zero by chance."""
        first = self.trials[0].expected
        small = [k for k, each in enumerate(first) if is_real(each.array) and 0 < each.array.size <= _MOST_BY_CHANCE]
        if not small:
            return
        trials = list(self.trials)
        for seed in range(_SHUFFLES + 1 - len(trials)):
            if shuffled := self._first_that_runs([_shuffled(self.trials[0].sample, seed)]):
                trials.append(shuffled)
        for place in small:
            usual = float(np.median([_typical_element(each.expected[place]) for each in trials]))
            for trial in self.trials:
                own = trial.expected[place]
                trial.expected[place] = own._replace(floor=_FLOOR * usual * own.array.size**0.5)


def _shuffled(sample: Sample, seed: int) -> Sample:
    permute = np.random.default_rng(seed).permutation
    inputs = [each._replace(array=permute(each.array.ravel()).reshape(each.array.shape)) for each in sample.inputs]
    return sample._replace(inputs=inputs)


def _typical_element(expected: Expected) -> float:
    array = np.atleast_1d(expected.array).astype(float)
    masked = masked_elements(array)
    kept = array[np.isfinite(array) if masked is None else np.isfinite(array) & ~masked]
    return float(np.sqrt(np.square(kept).mean())) if kept.size else 0.0


def _main_input(graph: Graph, step: Step) -> str | None:
    names = [name for name in step.inputs if name in graph.activations and name in graph.values]
    return max(names, key=lambda name: graph.values[name].size, default=None)


def _channel_axes(graph: Graph, name: str, channels_last: bool) -> Sequence[int]:
    """Returns the axes as long as the channels of the last convolution or product. Tokens and pixels are not those."""
    shape, earlier = graph.values[name].shape, name
    usual = (1, -1) if len(shape) < 4 else (-1,) if channels_last else (1,)
    for _ in range(_DEEPEST):
        step = graph.producers.get(earlier)
        if step and step.kind in WEIGHTED and (result := graph.values[earlier]).ndim > 1:
            channels = result.shape[-1 if channels_last or step.kind == "matmul" else 1]
            return [axis for axis in range(1, len(shape)) if shape[axis] == channels] or usual
        if not step or not (earlier := _main_input(graph, step) or ""):
            break
    return usual


def _concatenated_parts(graph: Graph, name: str, depth: int) -> Array | None:
    """Numbers each element by the concatenated tensor that it came from. None if there is no concatenation."""
    step, array = graph.producers.get(name), graph.values[name]
    if step is None or not depth or not array.size or step.kind in WEIGHTED:
        return None
    if step.kind == "concatenation" or step.op.lower() in ("stack", "pack"):
        return _joined_parts(graph, step, array, depth)
    before = _main_input(graph, step)
    if before is None or graph.values[before].size != array.size:
        return None
    parts = _concatenated_parts(graph, before, depth - 1)
    if parts is None or (step.kind != "copy" and parts.shape == array.shape):
        return parts
    # The elements themselves show how a copy has moved them.
    for order in axis_orders(parts.ndim):
        moved = graph.values[before].transpose(order).reshape(array.shape)
        if np.array_equal(moved.astype(array.dtype), array):
            return parts.transpose(order).reshape(array.shape)
    return None


def _joined_parts(graph: Graph, step: Step, array: Array, depth: int) -> Array | None:
    names = [name for name in step.inputs if name in graph.values and graph.values[name].size]
    names = [name for name in names if graph.values[name].ndim >= max(array.ndim - 1, 1)]
    pieces, count = [], 0
    for name in names:
        inner = _concatenated_parts(graph, name, depth - 1) if len(names) <= _DEEPEST else None
        pieces.append(count + (np.zeros(graph.values[name].shape, np.int32) if inner is None else inner))
        count = int(pieces[-1].max()) + 1
    if len(pieces) < 2:
        return None
    join = np.concatenate if pieces[0].ndim == array.ndim else np.stack
    for axis in range(array.ndim):
        try:
            joined = join([graph.values[name] for name in names], axis)
        except ValueError:  # The shapes do not fit along this axis.
            continue
        if joined.shape == array.shape and (joined == array).sum() >= (array == array).sum():
            return join(pieces, axis)
    return None
