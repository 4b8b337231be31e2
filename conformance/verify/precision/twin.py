"""A narrow ONNX export as a float32 model, in which each node's narrow arithmetic can be switched on again.

A *unit* is a node of the model that was converted. A *site* is a value that is rounded on its way between nodes. As in
ONNX Runtime's converters, a site is rounded as long as any unit beside it is narrow.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import onnx

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.graph import QuantGrid, Values
from opconform.conformance.verify.load.onnx_file import copied_node, names_read_by, value_infos
from opconform.conformance.verify.load.onnx_model import OnnxModel

ROUNDED = "/rounded"  # ends the name of a site's value after its rounding
EXACT = "/exact"  # ends the name of a weight as the source has it
DEQUANTIZED = "/dequantized"  # ends the name of a rounded weight in float32
INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")
_MOST_INLINE_BYTES = 2**14  # Larger constants are fed, which saves copying them into each model.
_REQUANTIZED = ("Conv", "ConvTranspose", "Gemm")  # ONNX Runtime quantizes their float weights between two sites.


@dataclass(eq=False)
class Unit:
    name: str  # in the float32 model
    node: str  # in the export
    op: str
    wide: list[Any]  # its nodes in float32
    narrow: list[Any] | None = None  # None if it has no narrow arithmetic of its own
    reads: list[str] = field(default_factory=list)  # the sites that it reads after their rounding
    weights: list[str] = field(default_factory=list)
    passes_on: bool = False  # It only moves elements, so its result is rounded if its input is.

    @property
    def writes(self) -> list[str]:
        return [name for name in self.wide[-1].output if name]


class Weight(NamedTuple):
    rounded: Array  # in float32
    exact: Array | None  # None if the source has no such constant
    nodes: Sequence[Any]  # those that give it from what the export stores
    integers: Sequence[str] = ()  # the stored weights and their zero point
    maker: str = ""  # the name of the Constant node that held it


class Site(NamedTuple):
    nodes: Sequence[Any]  # from the value to its rounded form
    grid: QuantGrid | None = None
    is_float16: bool = False


class Recipe(NamedTuple):
    """What is narrow in one run. Everything else is in float32."""

    narrow: Collection[Unit] = ()
    sites: Collection[str] = ()
    rounded: Collection[Unit] = ()  # These compute in float32, but with their rounded weights.
    constants: Mapping[str, Array] = MappingProxyType({})
    as_a_file: bool = False  # The runtime sees the weights as constants, as it would in a converted file.


@dataclass(eq=False)
class Twin:
    export: OnnxModel
    quantized: bool
    units: list[Unit]
    sites: dict[str, Site]
    weights: dict[str, Weight]
    constants: dict[str, Array]
    guessed: dict[str, str] = field(default_factory=dict)  # for each activation that was put back, its site

    @property
    def switchable(self) -> list[Unit]:
        return [each for each in self.units if each.narrow is not None]

    def recipe(self, narrow: Iterable[Unit], as_a_file: bool = False) -> Recipe:
        chosen, sites = set(narrow), set[str]()
        for unit in self.units:
            if unit in chosen:
                sites.update(unit.reads, unit.writes)
            elif unit.passes_on and sites.intersection(unit.reads[:1]):
                sites.update(unit.writes)
        return Recipe(chosen, sites & self.sites.keys(), as_a_file=as_a_file)

    def runner(self, recipe: Recipe, wanted: Sequence[str] = ()) -> Callable[[Values], dict[str, Any]]:
        """Returns a function from the export's inputs to its outputs, or to the `wanted` values before rounding."""
        names = wanted or self.export.graph.outputs
        ends = list(wanted) or [name + ROUNDED if name in recipe.sites else name for name in names]
        nodes = _without_dead_nodes(self._nodes(recipe), ends)
        constants = self._constants_read_by(nodes, recipe.constants)
        requantized = {name for node in nodes if node.op_type in _REQUANTIZED for name in node.input}
        at_run_time = _read_at_run_time(nodes, self.export.graph.inputs)
        fed = {
            name: array
            for name, array in constants.items()
            if name in at_run_time and array.dtype == np.float32
            if not (recipe.as_a_file and self.quantized and name in requantized)
            if array.nbytes > _MOST_INLINE_BYTES or (name in requantized and name.endswith((EXACT, DEQUANTIZED)))
        }
        model = self._model(nodes, {name: each for name, each in constants.items() if name not in fed}, ends)
        model.graph.input.extend(value_infos(fed))
        for node in model.graph.node:  # A node may be there twice, in float32 and on integers.
            node.name = ""
        # Fusions give the integer kernels that an application gets, but would skip a rounding to float16.
        session = cache(partial(self.export.engine, model, self.quantized and not wanted))

        def run(feeds: Values) -> dict[str, Any]:
            given = {**feeds, **fed}
            return dict(zip(names, session()({each.name: given[each.name] for each in model.graph.input}), strict=True))

        return run

    def in_float32(self) -> OnnxModel:
        """Returns the twin as a model. Weights that the source lacks stay as stored, so their rounding shows."""
        unmatched = {name for name, each in self.weights.items() if each.exact is None}
        nodes = [node for name in sorted(unmatched) for node in self.weights[name].nodes]
        for unit in self.units:
            first, *others = _renamed(unit.wide, {name: name + EXACT for name in unit.weights if name not in unmatched})
            first = copied_node(first)
            first.name = unit.node
            nodes += [first, *others]
        nodes = _without_dead_nodes(nodes, self.export.graph.outputs)
        model = self._model(nodes, self._constants_read_by(nodes, {}), self.export.graph.outputs)
        return OnnxModel(model, self.export.backend)

    def _nodes(self, recipe: Recipe) -> list[Any]:
        nodes = [node for each in self.weights.values() for node in each.nodes]
        for name in (name for name in self.export.graph.inputs if name in recipe.sites):
            nodes += self.sites[name].nodes
        for unit in self.units:
            names = {name: name + ROUNDED for name in unit.reads if name in recipe.sites}
            narrow = unit.narrow if unit in recipe.narrow else None
            if narrow is None or not self.quantized:
                rounded = narrow is not None or unit in recipe.rounded
                exact = [name for name in unit.weights if not rounded and self.weights[name].exact is not None]
                names |= {name: name + (EXACT if name in exact else DEQUANTIZED) for name in unit.weights}
            nodes += _renamed(narrow or unit.wide, names)
            nodes += [node for name in unit.writes if name in recipe.sites for node in self.sites[name].nodes]
        return nodes

    def _constants_read_by(self, nodes: Sequence[Any], replaced: Mapping[str, Array]) -> dict[str, Array]:
        known = self.constants | {name + DEQUANTIZED: each.rounded for name, each in self.weights.items()}
        known |= {name + EXACT: each.exact for name, each in self.weights.items() if each.exact is not None}
        known |= replaced
        made = {name for node in nodes for name in node.output}
        read = (name for node in nodes for name in names_read_by(node))
        return {name: known[name] for name in read if name in known and name not in made}

    def _model(self, nodes: list[Any], constants: Mapping[str, Array], outputs: Sequence[str]) -> Any:
        inputs = [each for each in self.export.model.graph.input if each.name in self.export.graph.inputs]
        tensors = [onnx.numpy_helper.from_array(each, name) for name, each in constants.items()]
        return self.export.model_of(nodes, inputs, tensors, outputs)


def _renamed(nodes: Sequence[Any], names: Mapping[str, str]) -> list[Any]:
    return [copied_node(node, (names.get(each, each) for each in node.input)) if names else node for node in nodes]


def _read_at_run_time(nodes: Sequence[Any], inputs: Iterable[str]) -> set[str]:
    """Returns what is read by the nodes that depend on an input's elements. A runtime folds the others beforehand."""
    varying, read = set(inputs), set[str]()
    for node in nodes:
        if node.op_type != "Shape" and not varying.isdisjoint(names := list(names_read_by(node))):
            varying.update(node.output)
            read.update(names)
    return read


def _without_dead_nodes(nodes: Sequence[Any], outputs: Iterable[str]) -> list[Any]:
    """Leaves out the nodes that lead to no output, and any second node that gives the same value."""
    first = {name: place for place, node in reversed(list(enumerate(nodes))) for name in node.output}
    wanted, kept = set(outputs), []
    for place, node in reversed(list(enumerate(nodes))):
        if any(name in wanted and first[name] == place for name in node.output):
            kept.append(node)
            wanted.update(names_read_by(node))
    return kept[::-1]
