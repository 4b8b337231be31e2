"""Steps that are legal only with a declaration, each beside that declaration."""

from ..collection import Narrowing
from ..mistakes import forcing
from .algorithms import one_pass_moments
from .arithmetic import no_maximum, running_sum_in_storage, storing, sum_in_storage

_INTERMEDIATES = ("exponentials", "squares", "rstd", "normalized", "gate", "scores", "probabilities")

ONE_PASS = Narrowing({"moments": one_pass_moments}, {"variance": "one-pass"})
UNSHIFTED = Narrowing({"maximum": no_maximum}, {"softmax": "unshifted"})
TANH_GELU = Narrowing({"params": forcing(approximate="tanh")}, {"gelu": "either"})
EXACT_GELU = Narrowing({"params": forcing(approximate="none")}, {"gelu": "either"})
STORED_SUMS = Narrowing({"total": sum_in_storage, "running_sum": running_sum_in_storage}, {"accumulate": "storage"})
STORED_INTERMEDIATES = Narrowing({"keep": storing(*_INTERMEDIATES)}, {"intermediates": "storage"})
