"""Ranks the nodes by the error of the outputs that each causes, and finds few enough to keep in float32."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from opconform.conformance.verify.precision.twin import Unit

_FIRST_GROUPS, _MOST_SINGLY, _MOST_RUNS = 48, 128, 192
_FIRST_CHUNKS, _MOST_REMOVALS = 32, 96


class Share(NamedTuple):
    """The error of the outputs while only these units are narrow."""

    units: Sequence[Unit]
    error: float

    def rank(self) -> float:
        """Sorts the worst first. The errors of a group's units are taken to be alike, and to add up as noise does."""
        return -self.error / math.sqrt(len(self.units))


def ranked_shares(units: Sequence[Unit], error_with: Callable[[Sequence[Unit]], float], enough: float) -> list[Share]:
    """Returns the worst first. A large model goes in groups, halved until the rest add up to `enough`."""
    size = 1 if len(units) <= _MOST_SINGLY else math.ceil(len(units) / _FIRST_GROUPS)
    groups = [units[k : k + size] for k in range(0, len(units), size)]
    shares, runs = [Share(each, error_with(each)) for each in groups], len(groups)
    while (several := [each for each in shares if len(each.units) > 1]) and runs < _MOST_RUNS:
        if runs > len(groups) and math.hypot(*(each.error for each in several)) <= enough:
            break
        shares.remove(worst := max(several, key=lambda each: each.error))
        middle = len(worst.units) // 2
        shares += [Share(half, error_with(half)) for half in (worst.units[:middle], worst.units[middle:])]
        runs += 2
    return sorted(shares, key=Share.rank)


def shortest_list(
    order: Sequence[Unit], needed: Collection[Unit], suffices: Callable[[Sequence[Unit]], bool]
) -> list[Unit]:
    """Takes the shortest start of the order that suffices, and then drops what it can but the `needed` units.

    The whole order must suffice.
    """
    too_few, enough = 0, 1
    while enough < len(order) and not suffices(order[:enough]):
        too_few, enough = enough, 2 * enough
    enough = min(enough, len(order))
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(order[:middle]) else (middle, enough)
    kept = list(order[:enough])
    chunk, runs = math.ceil(len(kept) / _FIRST_CHUNKS), 0
    while chunk:
        for start in reversed(range(0, len(kept), chunk)):
            if any(unit in needed for unit in kept[start : start + chunk]):
                continue
            if runs < _MOST_REMOVALS and (fewer := kept[:start] + kept[start + chunk :]):
                runs += 1
                kept = fewer if suffices(fewer) else kept
        chunk //= 2
    return kept
