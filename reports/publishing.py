"""Takes the paths of the machine that made a report out of the pages that are meant to be published."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from opconform.reports.model import Results

_QUOTED = re.compile(r"""(['"])/(?:[^'"/\n]+/)+([^'"/\n]*)\1""")
_BARE = re.compile(r"""(?<![^\s(=@,'"`])/(?:[\w.@+~%-]+/)+""")


def without_paths(text: str) -> str:
    """Each absolute path is cut to its last part."""
    return _BARE.sub("", _QUOTED.sub(r"\1\2\1", text)) if "/" in text else text


def publishable(results: Results) -> Results:
    """The results with no absolute path in them. Backends that were named by one stay distinct."""
    labels = _short_labels([backend["name"] for backend in results["backends"]])

    def cleaned(text: str) -> str:
        for label, short in labels.items():
            text = text.replace(label, short)
        return without_paths(text)

    return dict(each_text(results, cleaned))


def _short_labels(names: list[str]) -> dict[str, str]:
    """The longest first, since one may hold another."""
    taken, labels = {name for name in names if not name.startswith("/")}, {}
    for name in (name for name in names if name.startswith("/")):
        base = name.rpartition("/")[2]
        labels[name] = next(each for k in range(len(names)) if (each := base + f" #{k + 1}" * bool(k)) not in taken)
        taken.add(labels[name])
    return dict(sorted(labels.items(), key=lambda pair: -len(pair[0])))


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A document with each of its strings changed, keys included."""
    if isinstance(value, Mapping):
        return {change(key): each_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
