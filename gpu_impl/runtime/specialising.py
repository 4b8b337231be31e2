"""When a shape gets a kernel of its own.

Shapes share kernels, so a new one costs no compilation. A specialised kernel is the same launch with its sizes
compiled in. It is faster, and gives the same bits.
"""

import os
from math import prod

from opconform.gpu_impl.runtime.job import Job, Operand

SETTING = "OPCONFORM_DYNAMIC_SHAPES"
SMALLEST = 2**22  # elements; a call on fewer takes little longer than its launch
# By the time that a shape's calls have moved so many bytes, a specialised kernel would have saved about the time that
# it takes to compile.
PAYS_AFTER = 2**43


def shared_calls(job: Job, input: Operand) -> int | None:
    """Returns how many calls of one shape its shared kernel serves. None means all of them."""
    counts, setting = (prod(input.shape), prod(job.shape)), os.environ.get(SETTING, "")
    if max(counts) < SMALLEST or setting not in ("", "0"):
        return None
    return 0 if setting == "0" else PAYS_AFTER // (sum(counts) * input.itemsize)
