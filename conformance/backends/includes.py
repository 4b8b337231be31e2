"""Finds the sources that a command compiles, and the headers that they include, without running a compiler."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

_HEADERS = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")
SOURCE_SUFFIXES = (*_HEADERS, ".c", ".cc", ".cpp", ".cxx", ".s", ".S", ".cu", ".ptx", ".cubin", ".cl", ".metal")
_BUILD_TOOLS = ("make", "gmake")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)|\w)', re.MULTILINE)


def sources_of_command(words: Sequence[str], folder: Path, is_users: Callable[[Path], bool]) -> set[Path]:
    """Returns the files that a command reads, run in `folder`. Of `make`, only those in its folder are known."""
    inputs = [word for before, word in pairwise(["", *words]) if before != "-o"]
    named = [folder / word for word in inputs if word.endswith((*SOURCE_SUFFIXES, ".a", ".o"))]
    if words and Path(words[0]).name in _BUILD_TOOLS:
        folder = folder.joinpath(*_values_of(["-C"], words))
        named += [*_sources_in(folder), folder / "Makefile"]
    searched = [folder / each for each in _values_of(["-I", "-iquote", "-isystem"], words)]
    return with_headers(named, [each for each in searched if is_users(each)])


def with_headers(sources: Iterable[Path], searched: Sequence[Path] = ()) -> set[Path]:
    """Returns the sources that exist and all that they may include, whichever way each `#if` goes."""
    found: set[Path] = set()
    waiting = list(sources)
    while waiting:
        with contextlib.suppress(OSError, ValueError):
            path = waiting.pop().resolve()
            if path in found or not path.is_file():
                continue
            found.add(path)
            for name in _INCLUDE.findall(path.read_bytes()):
                for folder in (path.parent, *searched):
                    # A header that a macro names may be any of them.
                    waiting += [folder / name.decode()] if name else _sources_in(folder)
    return found


def _sources_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.name.endswith(SOURCE_SUFFIXES)]


def _values_of(flags: Sequence[str], words: Sequence[str]) -> Iterator[str]:
    """Yields the value of each flag, which may be joined to it or follow it."""
    for word, following in pairwise([*words, ""]):
        yield from (word.removeprefix(flag) or following for flag in flags if word.startswith(flag))
