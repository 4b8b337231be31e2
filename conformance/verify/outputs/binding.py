"""Says which of the export's outputs stands for each of the source's, and in what layout."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import layouts
from opconform.conformance.verify.outputs.error import Expected, output_error
from opconform.reports.text import listed


class Binding(NamedTuple):
    place: int  # among the source's outputs
    name: str  # in the export's graph; empty if the export lacks it
    label: str
    by_name: bool


def bound_outputs(source_labels: Sequence[str], export_labels: Mapping[str, str]) -> list[Binding]:
    """Names that agree are bound first, and the others in their order."""
    by_label = {label: name for name, label in export_labels.items()}
    left = [name for name, label in export_labels.items() if label not in source_labels]
    bindings = []
    for place, label in enumerate(source_labels):
        if label in by_label:
            bindings.append(Binding(place, by_label[label], label, True))
        else:
            name = left.pop(0) if left else ""
            bindings.append(Binding(place, name, export_labels.get(name) or label or f"output {place + 1}", False))
    return bindings


def output_notes(bindings: Sequence[Binding], sources: Sequence[str], labels: Mapping[str, str]) -> Iterator[str]:
    placed = [each for each in bindings if each.name and not each.by_name]
    if placed and max(len(bindings), len(labels)) > 1:
        pairs = (f"{sources[each.place] or f'output {each.place + 1}'} to {each.label}" for each in placed)
        yield f"Outputs are bound by position, since their names differ: {listed(pairs, 6)}."
    bound = {each.name for each in bindings}
    if extra := [label for name, label in labels.items() if name not in bound]:
        yield f"Not compared, since the source has no such output: {listed(extra, 6)}."


def in_the_source_s_layout(got: Array, expected: Expected, may_move_channels: bool) -> tuple[Array, str]:
    """Also returns what was done to it. Channels may have moved only if the two models differ in layout."""
    right = expected.array
    if got.ndim != right.ndim and np.squeeze(got).shape == np.squeeze(right).shape:
        return got.reshape(right.shape), "has other axes of size 1 than the source's"
    if not may_move_channels or got.ndim < 3:
        return got, ""
    fitting = [order for order in layouts(got.ndim) if got.transpose(order).shape == right.shape]
    order = min(fitting, key=lambda each: output_error(got.transpose(each), expected).error, default=None)
    if order is None or order == layouts(got.ndim)[0]:
        return got, ""
    place = "last" if order[1] == got.ndim - 1 else "first"
    return got.transpose(order), f"has its channels {place}, unlike the source's"
