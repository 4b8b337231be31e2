"""Ops as opset 28 of ONNX means them. An operator's other inputs are parameters here, beside its attributes."""
