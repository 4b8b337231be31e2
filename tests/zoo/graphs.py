"""Small ONNX models from text, and ONNX Runtime's conversions of them."""

import logging
from types import SimpleNamespace

import numpy as np
import onnx
import onnx.parser


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("f")


def parsed(text, **constants):
    """Each node is named after its first result."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> g {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    read = {name for node in model.graph.node for name in node.input}
    for name in sorted(read & constants.keys()):
        array = np.asarray(constants[name])
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(array.astype("f") if array.dtype == float else array, name)
        )
    return model


def copied(model):
    return onnx.load_from_string(model.SerializeToString())


def quantized(model, feeds, path, **options):
    """It is dynamic if there are no feeds to calibrate on."""
    from onnxruntime.quantization import quantize_dynamic, quantize_static

    logging.disable(logging.WARNING)
    try:
        if feeds:
            left = iter(feeds)
            quantize_static(copied(model), path, SimpleNamespace(get_next=lambda: next(left, None)), **options)
        else:
            quantize_dynamic(copied(model), path, **options)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(path)


def halved(model, kept=(), keep_io_types=True):
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = convert_float_to_float16(copied(model), keep_io_types=keep_io_types, node_block_list=list(kept))
    if kept:
        helper = OnnxModel(converted)
        helper.topological_sort()
        helper.remove_cascaded_cast_nodes()
    return converted


def faults(result):
    return [(each["node"], each["cause"]) for each in [result["first"], *result["later"]]] if "first" in result else []


def verdict(result):
    return "passed" if result["conforms"] else "failed" if "first" in result else "inconclusive"
