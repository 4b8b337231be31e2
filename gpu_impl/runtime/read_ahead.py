"""Decides which launches read ahead, and fills the ReadAhead of read_ahead.cuh."""

from array import array
from collections.abc import Sequence
from math import prod

from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps, ceil_div

_LEAD = 2 * 2**20  # bytes, read or written, between a request and its use
_FEWEST_BLOCKS = 1024  # with fewer, all start at once


def work_of(job: Job, inputs: Sequence[Operand]) -> Launch | Steps:
    """Returns a job's launches. A single one reads ahead if it writes more than it reads; others are slowed by it."""
    launch = job.launch()
    if not isinstance(launch, Launch) or launch.blocks < _FEWEST_BLOCKS:
        return launch
    sizes = [prod(each.shape) * each.itemsize for each in inputs]
    written = prod(job.shape) * (inputs[0].itemsize + 8 * job.indices)
    lead = ceil_div(_LEAD * launch.blocks, sum(sizes) + written)
    if written < 1.1 * sum(sizes) or lead >= launch.blocks or not all(map(_is_one_run, inputs)):
        return launch
    shares = [16 * size // launch.blocks for size in (*sizes, 0)[:2]]
    return launch._replace(read_ahead=array("I", [launch.blocks - lead, lead, *shares]).tobytes())


def _is_one_run(operand: Operand) -> bool:
    return not operand.misalignment and operand.is_dense(operand.order())
