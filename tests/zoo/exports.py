"""Exports the zoo, and breaks the exports as converters and hand edits do."""

import contextlib
import io
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from zoo import models as z

TRANSFORMATION = "coordinate_transformation_mode"


@cache
def built(factory):
    torch.manual_seed(0)
    return factory()


def inputs_of(factory):
    random = np.random.default_rng(1)
    return [random.standard_normal(shape).astype("f") for shape in z.SHAPES[factory]]


def exported(factory, **options):
    return onnx.load_from_string(_exported(factory, tuple(options.items())))


@cache
def _exported(factory, options):
    return export(built(factory), inputs_of(factory), **dict(options)).SerializeToString()


def export(model, inputs, dynamo=False, opset=None, **options):
    tensors, file = tuple(map(torch.from_numpy, inputs)), io.BytesIO()
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        if dynamo:
            return torch.onnx.export(model, tensors, opset_version=opset, **options).model_proto
        torch.onnx.export(model, tensors, file, dynamo=False, opset_version=opset or 18, **options)
    return onnx.load_from_string(file.getvalue())


def in_float16(model):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    with warnings.catch_warnings(action="ignore"):
        converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    converted.topological_sort()
    return converted.model


def attributes(**given):
    def change(model, node):
        kept = [each for each in node.attribute if each.name not in given]
        del node.attribute[:]
        node.attribute.extend(kept + [helper.make_attribute(*each) for each in given.items() if each[1] is not None])

    return change


def constant(place, function):
    def change(model, node):
        tensors = {each.name: each for each in model.graph.initializer}
        tensors |= {each.output[0]: each.attribute[0].t for each in model.graph.node if each.op_type == "Constant"}
        old = numpy_helper.to_array(tensors[node.input[place]])
        node.input[place] = f"{node.name}/broken"
        model.graph.initializer.append(numpy_helper.from_array(np.array(function(old), old.dtype), node.input[place]))

    return change


def becomes(op, **given):
    def change(model, node):
        node.CopyFrom(helper.make_node(op, node.input[:1], node.output, node.name, **given))

    return change


def reversed_inputs(model, node):
    node.input[:] = node.input[::-1]


def bypassed(model, node):
    """The node's first input skips the node that made it."""
    (before,) = (each for each in model.graph.node if node.input[0] in each.output)
    node.input[0] = before.input[0]


def one_changed(weights):
    changed = weights.copy()
    changed.flat[7] += 0.5
    return changed


class Break(NamedTuple):
    factory: object
    op: str
    number: int  # among the nodes of that op
    change: object
    said: str  # a pattern that the cause has to hold

    def __str__(self):
        return f"{self.factory.__name__}-{self.op}{self.number}-{self.said.replace(' ', '_')[:24]}"

    def applied(self, model):
        """The name of the broken node."""
        node = [each for each in model.graph.node if each.op_type == self.op][self.number]
        self.change(model, node)
        del model.graph.value_info[:]
        return node.name


SAME_UPPER = attributes(pads=None, auto_pad="SAME_UPPER")
BREAKS = [
    Break(z.resnet, "MaxPool", 0, SAME_UPPER, r"auto_pad=SAME_UPPER.*pads=\[1, 1, 1, 1\]"),
    Break(z.resnet, "MaxPool", 0, attributes(ceil_mode=1), "ceil_mode=1"),
    Break(z.resnet, "Conv", 0, constant(1, lambda w: w[:, ::-1]), "BGR"),
    Break(z.resnet, "Conv", 3, SAME_UPPER, "pad"),
    Break(z.resnet, "Conv", 2, constant(2, np.zeros_like), "bias differs"),
    Break(z.resnet, "Conv", 1, constant(1, lambda w: w * 1.002), "scaled"),
    Break(z.resnet, "GlobalAveragePool", 0, becomes("GlobalMaxPool"), "global_max_pool"),
    Break(z.resnet, "Gemm", 0, constant(1, one_changed), "1 of its 160 weights"),
    Break(z.unet, "Resize", 0, attributes(**{TRANSFORMATION: "asymmetric"}), "asymmetric.*half_pixel"),
    Break(z.unet, "Resize", 1, attributes(**{TRANSFORMATION: "align_corners"}), "align_corners.*half_pixel"),
    Break(z.unet, "Resize", 1, attributes(mode="nearest"), "mode=nearest.*mode=linear"),
    Break(z.unet, "Concat", 0, reversed_inputs, "another order"),
    Break(z.unet, "MaxPool", 1, becomes("AveragePool", kernel_shape=[2, 2], strides=[2, 2]), "average_pool"),
    Break(z.unet, "Conv", 1, constant(1, lambda w: w[..., ::-1, ::-1]), "kernel flipped"),
    Break(z.fpn, "Resize", 0, attributes(nearest_mode="round_prefer_ceil"), "nearest_mode=round_prefer_ceil"),
    Break(z.fpn, "Resize", 1, attributes(**{TRANSFORMATION: "half_pixel"}), "half_pixel.*asymmetric"),
    Break(z.fpn, "Conv", 1, bypassed, "reads the result of stem.1, where the source reads the result of stem.2"),
    Break(z.sppf, "MaxPool", 1, attributes(kernel_shape=[3, 3], pads=[1] * 4), r"kernel_shape=\[3, 3\]"),
    Break(z.sppf, "MaxPool", 2, attributes(pads=[4, 4, 0, 0]), r"pads=\[4, 4, 0, 0\]"),
    Break(z.sppf, "Conv", 1, constant(1, lambda w: w.astype("e")), "rounded to float16"),
    Break(z.deeplab, "Resize", 1, attributes(**{TRANSFORMATION: "half_pixel"}), "half_pixel.*align_corners"),
    Break(z.deeplab, "Conv", 3, attributes(dilations=[1, 1], pads=[1] * 4), "dilations"),
    Break(z.pspnet, "Resize", 1, attributes(**{TRANSFORMATION: "align_corners"}), "align_corners"),
    Break(z.pspnet, "AveragePool", 0, attributes(kernel_shape=[7, 7]), r"kernel_shape=\[7, 7\]"),
    Break(z.super_resolution, "DepthToSpace", 0, attributes(mode="DCR"), "mode=DCR.*mode=CRD"),
    Break(z.super_resolution, "Resize", 0, attributes(cubic_coeff_a=-0.5), "cubic_coeff_a=-0.5"),
    Break(z.super_resolution, "LeakyRelu", 0, attributes(alpha=None), "alpha=0.01.*alpha=0.2"),
    Break(z.spatial_transformer, "GridSample", 0, attributes(align_corners=1), "align_corners=1"),
    Break(z.spatial_transformer, "GridSample", 0, attributes(padding_mode="zeros"), "padding_mode=zeros"),
    Break(z.style_transfer, "Pad", 1, attributes(mode="edge"), "mode=edge.*mode=reflect"),
    Break(z.style_transfer, "Pad", 2, attributes(mode="constant"), "mode=constant.*mode=edge"),
    Break(z.style_transfer, "InstanceNormalization", 0, attributes(epsilon=1e-2), "epsilon=0.01"),
    Break(z.inception, "AveragePool", 0, attributes(count_include_pad=0), "count_include_pad=0"),
    Break(z.inception, "MaxPool", 0, attributes(ceil_mode=0), "ceil_mode=0"),
    Break(z.inception, "Div", 0, constant(1, lambda x: 2.55), "2.55.*2.5"),
    Break(z.inception, "Softmax", 0, attributes(axis=0), "axis=0"),
    Break(z.mobilenet, "HardSigmoid", 0, attributes(alpha=None), "alpha=0.2"),
    Break(z.mobilenet, "HardSwish", 0, becomes("Relu"), "Relu.*hardswish"),
    Break(z.mobilenet, "Conv", 1, constant(1, lambda w: w[::-1]), "weights differ"),
    Break(z.vision_transformer, "LayerNormalization", 1, attributes(epsilon=1e-3), "epsilon=0.001"),
    Break(z.vision_transformer, "Softmax", 0, attributes(axis=1), "axis=1"),
    Break(z.audio, "MaxPool", 0, attributes(pads=[0, 2]), r"pads=\[0, 2\]"),
    Break(z.audio, "Resize", 0, attributes(**{TRANSFORMATION: "asymmetric"}), "asymmetric"),
]
