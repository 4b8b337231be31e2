"""Bad usage and bad input: one line that names the cause, and exit status 2."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from opconform.oracle import InvalidCase


class UsageError(ValueError):
    """The user's command or input is at fault."""


class UnstatedDType(UsageError):
    """A file does not say what its elements are."""


class Inexpressible(Exception):
    """None of the oracle's ops states what a model's node does."""


def unknown(what: str, name: object, choices: Iterable[str]) -> UsageError:
    """Returns the error for an unknown name, with the nearest choice or, if they are few, all of them."""
    options, complaint = list(choices), f"unknown {what} {name!r:.80}"
    if near := difflib.get_close_matches(str(name).lower()[:100], options, n=1):
        return UsageError(f"{complaint}; did you mean {near[0]!r}?")
    return UsageError(f"{complaint}; choose from {', '.join(options)}" if len(options) <= 24 else complaint)


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__


@contextmanager
def at(place: object) -> Iterator[None]:
    """Puts a place, such as a file or a key, before the message of any bad input met within."""
    try:
        yield
    except (UsageError, InvalidCase) as error:
        raise (type(error) if isinstance(error, UsageError) else UsageError)(f"{place}: {error}") from None
