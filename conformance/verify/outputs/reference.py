"""Runs the source on each sample, and keeps what the export has to give."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from opconform.conformance.core.errors import UsageError
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.graph import Graph, is_real
from opconform.conformance.verify.load.inputs import Sample
from opconform.conformance.verify.load.masks import masked_elements
from opconform.conformance.verify.load.sizes import larger_samples, smaller_samples, untried_axes
from opconform.conformance.verify.load.sources import Source, blamed_on
from opconform.conformance.verify.outputs.error import Expected
from opconform.conformance.verify.outputs.expected import expected_outputs

_SHUFFLES = 3
_MOST_BY_CHANCE = 3  # elements that may all be near zero
_FLOOR = 0.5  # of the usual norm of a small output


@dataclass(eq=False)
class Trial:
    sample: Sample
    expected: list[Expected]


class Reference:
    def __init__(self, source: Source, label: str, export: Exported, samples: Sequence[Sample], random: bool) -> None:
        self.source, self.label, self.random = source, label, random
        self.notes: list[str] = []
        self._latest: tuple[Sample, Graph] | None = None
        # The first sample runs last, so that its record is still there for the search for a node.
        self.trials = [self._trial(each) for each in samples[:0:-1]][::-1]
        self.trials = [self._trial(samples[0]), *self.trials]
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
        return Trial(sample, expected_outputs(self.recorded(sample), self.source.channels_last))

    def _first_that_runs(self, samples: Iterator[Sample]) -> Trial | None:
        for sample in samples:
            with contextlib.suppress(UsageError):
                if len((trial := self._trial(sample)).expected) == len(self.labels):
                    return trial
        return None

    def _add_other_sizes(self, export: Exported, samples: Sequence[Sample]) -> None:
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
        """An output of a few elements may be near zero by chance, so its error is also set against its usual size."""
        first = self.trials[0].expected
        small = [k for k, each in enumerate(first) if is_real(each.array) and 0 < each.array.size <= _MOST_BY_CHANCE]
        if not small:
            return
        trials = list(self.trials)
        for seed in range(_SHUFFLES + 1 - len(trials)):
            trials += filter(None, [self._first_that_runs(iter([_shuffled(self.trials[0].sample, seed)]))])
        for place in small:
            usual = float(np.median([_unmasked_rms(each.expected[place]) for each in trials]))
            for trial in self.trials:
                own = trial.expected[place]
                trial.expected[place] = own._replace(floor=_FLOOR * usual * own.array.size**0.5)


def _shuffled(sample: Sample, seed: int) -> Sample:
    random = np.random.default_rng(seed)
    return sample._replace(
        inputs=[
            each._replace(array=random.permutation(each.array.ravel()).reshape(each.array.shape))
            for each in sample.inputs
        ]
    )


def _unmasked_rms(expected: Expected) -> float:
    array = np.atleast_1d(expected.array).astype(float)
    masked = masked_elements(array)
    kept = array[np.isfinite(array) if masked is None else np.isfinite(array) & ~masked]
    return float(np.sqrt(np.square(kept).mean())) if kept.size else 0.0
