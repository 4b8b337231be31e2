"""Every op by its name. The built-in ones are registered on import, and more can be at any time."""

from importlib import import_module

from opconform.oracle.op import Op

OPS: dict[str, Op] = {}
_FAMILIES = (
    "torch.edge_pad",
    "torch.constant_pad",
    "tf.space_batch",
    "torch.upsample",
    "torch.interpolate",
    "torch.max_pool",
    "torch.avg_pool",
    "torch.adaptive_pool",
    "torch.max_unpool",
    "torch.im2col",
    "torch.shuffle",
    "torch.roll",
    "torch.grid_sample",
)


def register(forward: Op) -> None:
    """Adds an op and its backward."""
    ops = {op.name: op for op in (forward, forward.backward())}
    if taken := sorted(ops.keys() & OPS.keys()):
        raise ValueError(f"there is an op named {taken[0]} already")
    OPS.update(ops)


for _family in _FAMILIES:
    for _op in import_module(f"opconform.oracle.ops.{_family}").OPS:
        register(_op)
