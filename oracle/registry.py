"""Every op by its name. The built-in ones are registered on import, and more can be at any time."""

from importlib import import_module
from typing import NamedTuple

from opconform.oracle.op import Op

OPS: dict[str, Op] = {}  # as the user means the names: an op of their own takes the place of a built-in one
DIALECTS = {"torch": "PyTorch", "onnx": "ONNX", "tf": "TensorFlow and LiteRT"}


class Family(NamedTuple):
    title: str
    files: str  # those of ops/ that define its ops


FAMILIES = {
    "pad": Family("Padding", "torch.edge_pad torch.constant_pad onnx.pad tf.pad"),
    "resize": Family("Resizing", "torch.upsample torch.interpolate onnx.resize tf.resize"),
    "pool": Family(
        "Pooling",
        "torch.max_pool torch.avg_pool torch.adaptive_pool torch.max_unpool "
        "onnx.pool onnx.global_pool onnx.max_unpool tf.pool",
    ),
    "rearrange": Family(
        "Rearranging", "torch.im2col torch.shuffle torch.roll onnx.col2im onnx.depth tf.depth tf.space_batch"
    ),
    "sample": Family("Sampling", "torch.grid_sample onnx.grid_sample"),
    "product": Family("Products", "torch.conv torch.matmul onnx.conv onnx.matmul tf.conv"),
    "formula": Family(
        "Softmax, norms and attention", "torch.softmax torch.reduction torch.norm torch.activation torch.attention"
    ),
}
_FAMILY_OF = {f"opconform.oracle.ops.{file}": name for name, each in FAMILIES.items() for file in each.files.split()}


def family_of(op: Op) -> str:
    return _FAMILY_OF.get(op.module, "own")


def group_of(op: Op) -> str:
    """Returns the heading under which an op is listed."""
    return f"{FAMILIES[family_of(op)].title}: {DIALECTS[op.dialect]}" if op.dialect in DIALECTS else "Your own"


def register(forward: Op) -> None:
    """Adds an op, and its backward if it has one."""
    ops = [forward, forward.backward()] if forward.has_backward else [forward]
    for op in ops:
        if op.name in OPS:
            raise ValueError(f"there is an op named {op.name} already")
    OPS.update({op.name: op for op in ops})


for _module in _FAMILY_OF:
    for _op in import_module(_module).OPS:
        register(_op)
BUILT_IN_OPS = dict(OPS)  # as opconform's own code and data mean the names
