"""Writes ONNX's quantized operators as float ones between DequantizeLinear and QuantizeLinear."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx import helper

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.graph import Graph, Step

_UNARY = ("Sigmoid", "LeakyRelu", "GlobalAveragePool", "AveragePool", "Softmax")
_BINARY = ("Conv", "MatMul", "Add", "Mul")
_NOT_OF_FLOAT_OPS = ("channels_last", "opset")


def in_qdq_form(graph: Graph, constants: dict[str, Array]) -> Iterator[Any]:
    """Yields the nodes with each quantized operator written out, and adds its bias's scale to `constants`."""
    for step in graph.steps:
        inputs, op = list(step.native.input), step.op.removeprefix("QLinear")
        if step.attributes.get("channels_last") or not step.op.startswith("Q"):
            yield step.native
        elif op in _UNARY:
            yield from _written_out(step, op, [inputs[:3]], inputs[3:5], "", constants)
        elif op in _BINARY:
            yield from _written_out(step, op, [inputs[:3], inputs[3:6]], inputs[6:8], "".join(inputs[8:]), constants)
        elif op == "QGemm" and len(inputs) == 9:
            yield from _written_out(step, "Gemm", [inputs[:3], inputs[3:6]], inputs[7:], inputs[6], constants)
        elif op == "Concat":
            operands = [inputs[k : k + 3] for k in range(2, len(inputs), 3)]
            yield from _written_out(step, op, operands, inputs[:2], "", constants)
        else:
            yield step.native


def _written_out(
    step: Step, op: str, operands: list[list[str]], grid: Sequence[str], bias: str, constants: dict[str, Array]
) -> Iterator[Any]:
    output, scales = step.outputs[0], [constants.get(each[1]) for each in operands]
    if any(each is None for each in scales):
        yield step.native
        return
    if bias:
        product = constants[operands[0][1]] * constants[operands[1][1]] * step.attributes.get("alpha", 1)
        constants[f"{output}/bias scale"] = np.asarray(product, np.float32)
        operands = [*operands, [bias, f"{output}/bias scale"]]
    names = [f"{output}/operand {k}" for k in range(len(operands))]
    for place, (name, operand) in enumerate(zip(names, operands, strict=True)):
        by_column = place == 1 and op != "Conv" and not step.attributes.get("transB")
        per_channel = {"axis": -1 if by_column else 0} if constants[operand[1]].size > 1 else {}
        yield helper.make_node("DequantizeLinear", operand, [name], **per_channel)
    node = helper.make_node(op, names, [f"{output}/real"], step.native.name)
    node.attribute.extend(each for each in step.native.attribute if each.name not in _NOT_OF_FLOAT_OPS)
    yield node
    yield helper.make_node("QuantizeLinear", [node.output[0], *grid], [output])
