"""The calls of each dialect that may mean what a pad does."""

from collections.abc import Iterator

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.formats.respelling import Guess, as_channels_first
from opconform.oracle.axes import Margins


def guesses(case: Case) -> Iterator[Guess]:
    forms = [axis.form if isinstance(axis.form, Margins) else Margins(0, 0) for axis in case.base.axes]
    pairs, value = as_channels_first(case, [list(each) for each in forms]), by_role(case, "fill", 0)
    flat = [n for pair in pairs[::-1] for n in pair]
    while flat[-2:] == [0, 0]:
        del flat[-2:]
    yield "constant_pad_nd", {"pad": flat, "value": value}
    rank = max(len(flat) // 2, len(pairs) - 2, 1)
    for mode in ("replication", "reflection", "circular"):
        yield f"{mode}_pad{rank}d", {"padding": flat + [0] * (2 * rank - len(flat))}
    halves = [pair[side] for side in (0, 1) for pair in pairs]
    yield "onnx_pad", {"pads": halves, "constant_value": value}
    yield from (("onnx_pad", {"pads": halves, "mode": mode}) for mode in ("edge", "reflect", "wrap"))
    last = [pairs[0], *pairs[2:], pairs[1]] if len(pairs) >= 3 else pairs
    yield "tf_pad", {"paddings": last, "constant_values": value}
    yield from (("tf_mirror_pad", {"paddings": last, "mode": mode}) for mode in ("REFLECT", "SYMMETRIC"))
