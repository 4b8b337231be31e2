"""OpenCV's DNN module as an ONNX engine: `opconform run --backend onnx:examples/opencv_engine.py`."""

import cv2
import numpy as np


def run(model, inputs):
    net = cv2.dnn.readNetFromONNX(np.frombuffer(model.SerializeToString(), np.uint8))
    for name, array in inputs.items():
        net.setInput(array, name)
    return net.forward([output.name for output in model.graph.output])
