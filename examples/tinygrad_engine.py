"""tinygrad as an ONNX engine: `opconform run --backend onnx:examples/tinygrad_engine.py`."""

from tinygrad import Tensor
from tinygrad.nn.onnx import OnnxRunner

SHAPES = 12  # It compiles for each shape.


def run(model, inputs):
    outputs = OnnxRunner(Tensor(model.SerializeToString()))(inputs)
    return {name: each.numpy() for name, each in outputs.items()}
