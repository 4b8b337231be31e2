"""Makes the twin of a quantized export: static in either of ONNX Runtime's forms, dynamic, or of weights alone."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from opconform.conformance.core.arrays import Array
from opconform.conformance.formats.onnx_nodes import attributes_of
from opconform.conformance.verify.align.matching import along_axis
from opconform.conformance.verify.align.originals import SourceConstants
from opconform.conformance.verify.load.graph import QuantGrid, first_names, is_real
from opconform.conformance.verify.load.onnx_file import copied_node, names_read_by
from opconform.conformance.verify.load.onnx_model import OnnxModel
from opconform.conformance.verify.precision.operators import in_qdq_form
from opconform.conformance.verify.precision.twin import INTEGER_PRODUCTS, ROUNDED, Site, Twin, Unit, Weight

# ONNX Runtime's quantizer gives these their input's range, and quantizes nothing for their sake.
_MOVING = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "MaxPool", "Resize", "Slice", "Split", "Gather"}
_FOLLOWING = _MOVING | {"AveragePool", "Relu", "Clip"}
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm")
_FIRST_OPSET_BY_CHANNEL = 13
_SUFFIX = re.compile(r"_(quant|Q\d)$")  # what the quantizers add to the name of a node that they replace


class QuantizedTwinBuilder:
    """Takes the quantization out of the graph, node by node, and keeps it as sites and as narrow forms of units."""

    def __init__(self, export: OnnxModel, originals: SourceConstants) -> None:
        self.export, self.originals = export, originals
        self.constants = {name: export.graph.values[name] for name in export.constant_names}
        self.twin = Twin(export, True, [], {}, {}, self.constants)
        self.site_of: dict[str, str] = {}  # for each value of integers, the site that it stands for
        self.rounded: dict[str, str] = {}  # for each dequantized value, its site
        self.makers: dict[str, Any] = {}
        self.real_values: set[str] = set()  # those that were added in place of stored or moved integers
        self.replaced = {step.name for step in export.graph.steps if re.search("^Q|Integer|NBits", step.op)}
        nodes = [node for node in in_qdq_form(export.graph, self.constants) if node.output[0] not in self.constants]
        for node in nodes:
            self.makers |= dict.fromkeys(node.output, node)
            self._take(node)
        for name in export.graph.outputs:
            if name in self.site_of or name in self.rounded:
                self._restore(name)
        self._choose_switchable()

    def _take(self, node: Any) -> None:
        first = node.input[0] if node.input else ""
        if node.op_type == "QuantizeLinear" and first not in self.constants and (grid := self._grid(node)):
            self._add_site(self.rounded.get(first, first), node.output[0], grid, node)
        elif node.op_type == "DequantizeLinear" and self._undoes_its_site(node):
            self.rounded[node.output[0]] = self.site_of[first]
        elif node.op_type == "DequantizeLinear" and (self._add_weight(node) or self._add_moved(node)):
            pass
        elif node.op_type in _MOVING and first in self.site_of:
            self._move_integers(node)
        elif not self._add_integer_product(node) and not self._add_packed_product(node):
            self._add_unit(node)

    def _grid(self, node: Any) -> QuantGrid | None:
        scale = self.constants.get(node.input[1])
        stated = len(node.input) > 2 and node.input[2]
        zero = self.constants.get(node.input[2]) if stated else np.zeros((), np.uint8)
        if scale is None or zero is None or scale.size > 1 or scale.dtype != np.float32 or zero.dtype.kind not in "iu":
            return None
        return QuantGrid(float(scale.item()), int(zero.item()), zero.dtype)

    def _undoes_its_site(self, node: Any) -> bool:
        """A node that reads the integers with another scale is a fault, and has to stay in the twin."""
        return node.input[0] in self.site_of and self._grid(node) == self.twin.sites[self.site_of[node.input[0]]].grid

    def _add_site(self, name: str, integers: str, grid: QuantGrid, like: Any) -> None:
        if name in self.twin.sites and self.twin.sites[name].grid != grid:
            copy = helper.make_node("Identity", [name], [f"{integers}/again"])
            reads = [name] if like.input[0] in self.rounded else []
            self.twin.units.append(Unit("", like.name, "Identity", [copy], reads=reads, passes_on=True))
            name = copy.output[0]
        self.constants |= grid_constants(name, grid)
        parameters, stored = list(grid_constants(name, grid)), f"{name}/stored"
        domain = like.domain if like.op_type == "QuantizeLinear" else ""
        nodes = [
            helper.make_node("QuantizeLinear", [name, *parameters], [stored], domain=domain),
            helper.make_node("DequantizeLinear", [stored, *parameters], [name + ROUNDED], domain=domain),
        ]
        self.twin.sites[name], self.site_of[integers] = Site(nodes, grid), name

    def _move_integers(self, node: Any) -> None:
        site, outputs = self.site_of[node.input[0]], [f"{name}/real" for name in node.output[:1]]
        outputs += [f"{name}/real" if node.op_type == "Split" else name for name in node.output[1:]]
        self.rounded[f"{site}/read"] = site
        self._add_unit(copied_node(node, [f"{site}/read", *node.input[1:]], outputs))
        for name, real in zip(node.output, outputs, strict=True):
            if name != real and (grid := self.twin.sites[site].grid):
                self._add_site(real, name, grid, node)

    def _add_unit(self, node: Any) -> None:
        for name in names_read_by(node):
            if name in self.site_of or (name in self.rounded and name not in node.input):
                self._restore(name)
        reads = [self.rounded[name] for name in node.input if name in self.rounded]
        weights = [name for name in node.input if name in self.twin.weights]
        own = copied_node(node, (self.rounded.get(name, name) for name in node.input))
        name = _SUFFIX.sub("", node.name) if node.name in self.replaced else node.name
        self.twin.units.append(Unit(name, node.name or node.output[0], node.op_type, [own], None, reads, weights))

    def _restore(self, name: str) -> None:
        """Gives a value that was taken out to a reader that cannot do without it."""
        if name in self.site_of:
            quantize = self.twin.sites[self.site_of[name]].nodes[0]
            self.twin.units.append(Unit("", "", quantize.op_type, [copied_node(quantize, outputs=[name])]))
        else:
            site = self.rounded[name]
            self.twin.units.append(Unit("", "", "Cast", [helper.make_node("Cast", [site], [name], to=1)], reads=[site]))

    def _add_weight(self, node: Any) -> bool:
        before = self.makers.get(node.input[0])
        nodes = [before, node] if before is not None and before.op_type == "QuantizeLinear" else [node]
        stored = {name for each in nodes for name in each.input if name} - {each.output[0] for each in nodes}
        if not stored <= self.constants.keys() or (scale := self.constants[node.input[1]]).dtype != np.float32:
            return False
        first = self.constants[nodes[0].input[0]]
        axis = attributes_of(node).get("axis", 1) % max(first.ndim, 1)
        steps = along_axis(scale, axis, first.ndim) if scale.ndim == 1 else scale.max()
        is_in_float32 = len(nodes) == 2
        if scale.size > 1 and not node.domain and self.export.opset < _FIRST_OPSET_BY_CHANNEL:
            nodes = self._as_arithmetic(node, steps)
        if (rounded := self._evaluated(nodes, self.constants)) is None:
            return False
        exact = first if is_in_float32 else self.originals.original_of(rounded, steps)
        self.twin.weights[node.output[0]] = Weight(rounded, exact, nodes, node.input[::2])
        return True

    def _as_arithmetic(self, node: Any, scales: Array) -> list[Any]:
        """Spells out a DequantizeLinear with a scale for each channel, which an old opset lacks."""
        integers, _, zero = first_names(node.input, 3)
        name, zeros = node.output[0], self.constants.get(zero, np.zeros(()))
        self.constants[f"{name}/scales"] = scales
        self.constants[f"{name}/zeros"] = np.resize(zeros, scales.shape).astype(np.float32)
        return [
            helper.make_node("Cast", [integers], [f"{name}/cast"], to=TensorProto.FLOAT),
            helper.make_node("Sub", [f"{name}/cast", f"{name}/zeros"], [f"{name}/centred"]),
            helper.make_node("Mul", [f"{name}/centred", f"{name}/scales"], [name]),
        ]

    def _evaluated(self, nodes: Sequence[Any], given: dict[str, Array]) -> Array | None:
        """Returns the last node's result, or None if the runtime cannot run the nodes."""
        steps, name = [self.export.step_of(each) for each in nodes], nodes[-1].output[0]
        read = {key for step in steps for key in step.inputs} - self.export.initializers.keys()
        return self.export.record(steps, {key: given[key] for key in read & given.keys()})[0].get(name)

    def _add_integer_product(self, node: Any) -> bool:
        """Takes in `Cast(MatMulInteger(x, w)) * (x_scale * w_scale)`, in which dynamic quantization ends."""
        cast, scales = (self.makers.get(name) for name in first_names(node.input, 2))
        if node.op_type != "Mul" or cast is None or scales is None or (cast.op_type, scales.op_type) != ("Cast", "Mul"):
            return False
        product = self.makers.get(cast.input[0])
        if product is None or product.op_type not in INTEGER_PRODUCTS or len(product.input) < 4:
            return False
        operands = [self._real_operand(product, place, scales.input) for place in (0, 1)]
        if not all(operands):
            return False
        wide = helper.make_node(product.op_type.removesuffix("Integer"), operands, node.output, product.name)
        wide.attribute.extend(product.attribute)
        self._add_replaced(product, wide, node)
        return True

    def _real_operand(self, product: Any, place: int, scales: Sequence[str]) -> str:
        """Returns the name of a product's operand in float32. It tries the scales in order, and then reversed."""
        integers, zero = product.input[place], product.input[place + 2]
        axis = 0 if product.op_type == "ConvInteger" else -1
        values = (self._real_value(integers, scale, zero, axis) for scale in (scales[place], scales[1 - place]))
        return next(filter(None, values), "")

    def _real_value(self, integers: str, scale: str, zero: str, axis: int | None = None) -> str:
        """Returns the name of what some integers stand for. It is empty if that is not known.

        They may have been moved since they were quantized, as when an embedding gathers them from its table.
        """
        name, maker = f"{integers} by {scale} from {zero}", self.makers.get(integers)
        if name in self.real_values:
            return name
        if maker is None:
            if scale not in self.constants or (self.constants[scale].size > 1 and axis is None):
                return ""
            by_channel = {"axis": axis} if self.constants[scale].size > 1 else {}
            node = helper.make_node("DequantizeLinear", [integers, scale, zero], [name], **by_channel)
            if not self._add_weight(node):
                return ""
        elif maker.op_type == "DynamicQuantizeLinear":
            return maker.input[0] if list(maker.output[1:]) == [scale, zero] else ""
        else:
            moves = maker.op_type in _MOVING and len(maker.output) == 1
            if not moves or not (before := self._real_value(maker.input[0], scale, zero)):
                return ""
            self._add_unit(copied_node(maker, [before, *maker.input[1:]], [name]))
        self.real_values.add(name)
        return name

    def _add_moved(self, node: Any) -> bool:
        """Takes in integers that were moved and then dequantized, which is the same as the reverse."""
        integers, scale, zero = first_names(node.input, 3)
        maker = self.makers.get(integers)
        if maker is None or maker.op_type not in _MOVING or not (real := self._real_value(integers, scale, zero)):
            return False
        copy = helper.make_node("Identity", [real], node.output)
        if scale in self.constants:
            self.twin.units.append(Unit("", "", "Identity", [copy]))
        else:  # No table was rounded, but a value at run time.
            self.twin.units.append(Unit(maker.name, maker.name or integers, maker.op_type, [copy], [node]))
        return True

    def _add_packed_product(self, node: Any) -> bool:
        """Takes in a product with weights of a few bits, which it gives back when run on an identity matrix."""
        stored = [name for name in node.input[1:] if name]
        if node.op_type != "MatMulNBits" or any(node.input[4:]) or not all(name in self.constants for name in stored):
            return False
        if (scales := self.constants[node.input[2]]).dtype != np.float32:
            return False
        name = f"{node.output[0]}/weights"
        given = {each: self.constants[each] for each in stored}
        rounded = self._evaluated([node], given | {node.input[0]: np.eye(attributes_of(node)["K"], dtype=np.float32)})
        step = float(np.abs(scales).max()) * 1.01
        if rounded is None or (exact := self.originals.original_of(rounded, step)) is None:
            return False
        self.twin.weights[name] = Weight(rounded, exact, [])
        self._add_replaced(node, helper.make_node("MatMul", [node.input[0], name], node.output, node.name), node)
        return True

    def _add_replaced(self, product: Any, wide: Any, narrow: Any) -> None:
        self._add_unit(wide)
        unit = self.twin.units[-1]
        unit.op, unit.narrow = product.op_type, [copied_node(narrow, (self.rounded.get(x, x) for x in narrow.input))]

    def _choose_switchable(self) -> None:
        """Marks the units that were quantized: those whose weights were, or all that they read and write."""
        twin = self.twin
        for unit in (each for each in twin.units if each.narrow is None and each.node):
            node = unit.wide[0]
            enclosed = bool(unit.reads) and unit.writes[0] in twin.sites
            float_weights = unit.op in _WEIGHTED and any(is_real(self.constants.get(name)) for name in node.input[1:2])
            if not unit.weights and unit.op in _FOLLOWING | {"Identity"}:
                unit.passes_on = True
            elif unit.weights or (enclosed and not float_weights):
                unit.narrow = list(unit.wide)
        # Any other site was asked for by the node before it, or else by a reader.
        for name in sorted(twin.sites.keys() - set(twin.recipe(twin.switchable).sites)):
            if asker := next((each for each in twin.units if each.node and name in (*each.writes, *each.reads)), None):
                asker.narrow = list(asker.wide)


def grid_constants(site: str, grid: QuantGrid) -> dict[str, Array]:
    return {f"{site}/scale": np.array(grid.scale, np.float32), f"{site}/zero": np.array(grid.zero_point, grid.dtype)}
