"""Takes the paths of the machine that made a report out of the pages that are meant to be published."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from opconform.reports.results.records import Results
from opconform.reports.text import first_unused

_QUOTED = re.compile(r"""(['"])/(?:[^'"/\n]+/)+([^'"/\n]*)\1""")
_BARE = re.compile(r"""(?<![^\s(=@,'"`])/(?:[\w.@+~%-]+/)+""")


def without_paths(text: str) -> str:
    """Returns the text with each absolute path cut to its last part."""
    return _BARE.sub("", _QUOTED.sub(r"\1\2\1", text)) if "/" in text else text


def without_machine_paths(results: Results) -> Results:
    """Returns the results with no absolute path in them. Backends that were named by one stay distinct."""
    labels = _short_labels([backend.name for backend in results.backends])

    def cleaned(text: str) -> str:
        for label, short in labels.items():
            text = text.replace(label, short)
        return without_paths(text)

    public: Results = map_strings(results, cache(cleaned))
    return public


def _short_labels(names: list[str]) -> dict[str, str]:
    """Returns a short label for each name that is a path. The longest name comes first, since it may hold another."""
    taken, labels = {name for name in names if not name.startswith("/")}, {}
    for name in (name for name in names if name.startswith("/")):
        labels[name] = first_unused(name.rpartition("/")[2], " #", taken)
        taken.add(labels[name])
    return dict(sorted(labels.items(), key=lambda pair: -len(pair[0])))


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a record or a document with each of its strings changed, the keys of tables included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [map_strings(each, change) for each in value]
    if isinstance(value, Struct):
        return type(value)(**{name: map_strings(each, change) for name, each in asdict(value).items()})
    if isinstance(value, Mapping):
        return {change(key): map_strings(each, change) for key, each in value.items()}
    return value
