"""Draws the calls of convolutions and of matrix products."""

from opconform.conformance.families.product.cases.dialects import OnnxConvolutions, TorchConvolutions, tf_cases
from opconform.conformance.families.product.cases.matrices import MatrixCases
from opconform.oracle.ops.onnx import conv as onnx_conv
from opconform.oracle.ops.onnx import matmul as onnx_matmul
from opconform.oracle.ops.tf import conv as tf_conv
from opconform.oracle.ops.torch import conv, matmul

GENERATORS = {
    conv: TorchConvolutions,
    onnx_conv: OnnxConvolutions,
    tf_conv: tf_cases,
    matmul: MatrixCases,
    onnx_matmul: MatrixCases,
}
