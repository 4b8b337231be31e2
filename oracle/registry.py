"""Every op by its name. The built-in ones are registered on import, and more can be at any time."""

from importlib import import_module

from opconform.oracle.op import Op

OPS: dict[str, Op] = {}  # as the user means the names: an op of their own takes the place of a built-in one
# The families of each topic, which are the files of ops/.
TOPICS = {
    "padding": ("torch.edge_pad", "torch.constant_pad", "onnx.pad", "tf.pad"),
    "resizing": ("torch.upsample", "torch.interpolate", "onnx.resize", "tf.resize"),
    "pooling": (
        *("torch.max_pool", "torch.avg_pool", "torch.adaptive_pool", "torch.max_unpool"),
        *("onnx.pool", "onnx.global_pool", "onnx.max_unpool", "tf.pool"),
    ),
    "rearranging": (
        *("torch.im2col", "torch.shuffle", "torch.roll"),
        *("onnx.col2im", "onnx.depth", "tf.depth", "tf.space_batch"),
    ),
    "sampling": ("torch.grid_sample", "onnx.grid_sample"),
}
DIALECTS = {"torch": "PyTorch", "onnx": "ONNX", "tf": "TensorFlow and LiteRT"}
_TOPIC_OF = {family: topic for topic, families in TOPICS.items() for family in families}


def topic_of(op: Op) -> str:
    return _TOPIC_OF.get(f"{op.dialect}.{op.family}", "your own")


def group_of(op: Op) -> str:
    """Its topic and its dialect, as a heading."""
    return f"{topic_of(op).capitalize()}: {DIALECTS[op.dialect]}" if op.dialect in DIALECTS else "Your own"


def register(forward: Op) -> None:
    """Adds an op, and its backward if it has one."""
    ops = {op.name: op for op in (forward, *[forward.backward()] * forward.has_backward)}
    if taken := sorted(ops.keys() & OPS.keys()):
        raise ValueError(f"there is an op named {taken[0]} already")
    OPS.update(ops)


for _family in _TOPIC_OF:
    for _op in import_module(f"opconform.oracle.ops.{_family}").OPS:
        register(_op)
BUILT_IN_OPS = dict(OPS)  # as opconform's own code and data mean the names
