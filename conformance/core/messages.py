"""What stays the same in a kernel's error message from one call, process or checkout to the next."""

import os
import re
from functools import lru_cache

from opconform.reports.text import visible

_LONGEST = 300
_FIGURES = re.compile(r"[\[(][^\])]*[\])]|-?\d[\w.+-]*")
_RUNS = re.compile(r"(?:\b[FIUfiu])?#(?:, ?(?:\b[FIUfiu])?#)*")  # such as a shape with no brackets, and then `F32`
_PART_OF_A_PATH = r"[^\s'\"`:,;()\[\]/]"
_SCRATCH = "|".join(map(re.escape, [(os.environ.get("TMPDIR") or "/tmp").rstrip("/"), "/tmp", "/var/tmp", "/dev/shm"]))
_TEMPORARIES = re.compile(
    rf"""
    (?<![\w/.]) (?:{_SCRATCH}) (?:/{_PART_OF_A_PATH}+)+      # a path in a temporary folder
    | (?<![\w/.]) (?:/{_PART_OF_A_PATH}+)+ (?=/)             # the folders of any other absolute path
    | (?<![a-z]) tmp[.\w-]{{6,}}                             # a name from `tempfile` or `mktemp`
    | (?<![^\W_]) (?:
        [\da-fA-F]{{8}} (?:-[\da-fA-F]{{4,12}})+             # a UUID
        | [\da-f]{{6,}} | [\dA-F]{{6,}}                      # a digest
        | (?! [a-zA-Z]+ (?:[123][dD]|8|16|32|64|128) (?![^\W_]) )  # not a name such as MaxPool2d or bfloat16,
          (?= [a-zA-Z]*\d ) [a-zA-Z\d]{{6,}}                 # but any other long run of letters and digits
    ) (?![^\W_])
    """,
    re.VERBOSE,
)


def without_figures(message: str) -> str:
    """Returns the message with `#` for each number, list, address, id and temporary name."""
    return _plain(_RUNS.sub("#", _each_figure_left_out(message))[:_LONGEST])


@lru_cache(maxsize=256)  # each known divergence asks about the same message
def _each_figure_left_out(message: str) -> str:
    return _FIGURES.sub("#", _TEMPORARIES.sub("#", message))


def mentions(message: str, text: str) -> bool:
    """Whether the message holds the text, which may have `#` for its figures, or for all that varies."""
    forms = (message, _FIGURES.sub("#", message), _each_figure_left_out(message), without_figures(message))
    return not text or any(_plain(text) in _plain(each) for each in forms)


def _plain(text: str) -> str:
    """Returns the text as any file can hold it: with single spaces, and with escapes for what cannot be shown."""
    return visible(" ".join(text.split()))
