"""Gives both models the same weights, and varies them."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import permutations, takewhile
from operator import eq
from typing import Any, NamedTuple

import torch
from torch.nn.modules import module as modules

from opconform.conformance.check.rig.patterns import Filler
from opconform.conformance.check.rig.reference import tensors_of
from opconform.oracle.formulas.nodes import Node, in_order

_MOST_PERMUTED_AXES = 5


class Partner(NamedTuple):
    """The reference's tensor that one of the candidate's stands for, and the order in which it has its axes."""

    name: str
    order: tuple[int, ...]

    def write(self, target: Any, values: Mapping[str, Any]) -> None:
        if target.numel() == values[self.name].numel():
            target.data.copy_(values[self.name].permute(self.order).reshape(target.shape))


@dataclass
class Partners:
    kind: type  # of the candidate
    draws_alike: bool  # both constructors draw as many random numbers, so even unpaired weights have one source
    of_candidate: dict[str, Partner] = field(default_factory=dict)
    twins: dict[str, str] = field(default_factory=dict)  # weights that cannot be told apart get the same values
    transformed: set[str] = field(
        default_factory=set
    )  # the candidate's constructor works on these, so it gets them early
    has_others: bool = False  # the candidate holds tensors that stand for none, which it may have derived
    numbers: set[float] = field(default_factory=set)  # that it holds as plain attributes

    def has_partner(self, name: str) -> bool:
        return any(self.twins.get(name, name) == self.twins.get(x.name, x.name) for x in self.of_candidate.values())

    def namesake_of(self, name: str) -> str | None:
        """Returns the candidate's one tensor that has a weight's last name and its values, and stands for no other."""
        own = [each for each, partner in self.of_candidate.items() if partner.name == name and _likeness(each, name)]
        has_twin = sum(first == self.twins.get(name) for first in self.twins.values()) > 1
        return own[0] if len(own) == 1 and not has_twin and own[0] not in self.transformed else None


def is_constant(x: Any) -> bool:
    return not x.numel() or bool(x.min() == x.max())


def _order_in_which_equal(ours: Any, theirs: Any) -> tuple[int, ...] | None:
    if ours.numel() != theirs.numel() or ours.is_floating_point() != theirs.is_floating_point():
        return None
    ours = ours.detach().to(theirs.device, theirs.dtype)
    if ours.numel() and ours.max() != theirs.max():
        return None
    orders = permutations(range(ours.dim())) if ours.dim() <= _MOST_PERMUTED_AXES else [tuple(range(ours.dim()))]
    return next((each for each in orders if torch.equal(ours.permute(each).flatten(), theirs.flatten())), None)


def _likeness(ours: str, theirs: str) -> int:
    """Counts the last parts of two dotted names that agree."""
    return len(list(takewhile(bool, map(eq, ours.split(".")[::-1], theirs.split(".")[::-1]))))


def pair(reference: Any, build: Callable[[], Any]) -> Partners:
    """Pairs by name, or else by equal initial values. The reference has just been built, and `build` has its seed."""
    ours, state_after_ours, candidate = tensors_of(reference), torch.get_rng_state(), build()
    theirs, found = tensors_of(candidate), Partners(type(candidate), state_after_ours.equal(torch.get_rng_state()))
    doubtful = []
    for name, tensor in theirs.items():
        namesake = max((each for each in ours if f".{name}".endswith(f".{each}")), key=len, default=None)
        if namesake is None:
            continue
        if (order := _order_in_which_equal(ours[namesake], tensor)) is not None:
            found.of_candidate[name] = Partner(namesake, order)
        elif ours[namesake].squeeze().shape == tensor.squeeze().shape and not _equals_among(ours, tensor, random=True):
            found.of_candidate[name] = Partner(namesake, tuple(range(ours[namesake].dim())))
            doubtful.append(name)
    for are_parameters in (True, False):
        # A second copy of a constant is no weight. It is a table of ones, say, or was derived from several weights.
        taken = {name for name, x in ours.items() if is_constant(x) and found.has_partner(name)}
        for name, tensor in theirs.items():
            if name not in found.of_candidate and isinstance(tensor, torch.nn.Parameter) == are_parameters:
                _pair_by_values(found, name, tensor, ours, taken)
    if doubtful:
        found.transformed = _transformed(found, doubtful, ours, build)
    parts = candidate.modules() if isinstance(candidate, torch.nn.Module) else ()
    found.numbers = {float(x) for part in parts for x in vars(part).values() if type(x) in (int, float)}
    return found


def _equals_among(ours: Mapping[str, Any], tensor: Any, random: bool = False) -> dict[str, tuple[int, ...]]:
    orders = {name: _order_in_which_equal(x, tensor) for name, x in ours.items() if not (random and is_constant(x))}
    return {name: order for name, order in orders.items() if order is not None}


def _pair_by_values(found: Partners, name: str, tensor: Any, ours: Mapping[str, Any], taken: set[str]) -> None:
    equal = _equals_among(ours, tensor)
    rank = {each: (_is_like(ours[each], tensor), _likeness(each, name)) for each in equal if each not in taken}
    if best := [each for each in rank if rank[each] == max(rank.values())]:
        found.of_candidate[name] = Partner(best[0], equal[best[0]])
        found.twins |= dict.fromkeys(best, found.twins.get(best[0], best[0]))
    elif not equal:
        found.has_others |= tensor.is_floating_point() and bool(tensor.isfinite().any() and tensor.any())


def _is_like(ours: Any, theirs: Any) -> bool:
    return isinstance(ours, torch.nn.Parameter) == isinstance(theirs, torch.nn.Parameter)


def _transformed(
    partners: Partners, names: list[str], initial: Mapping[str, Any], build: Callable[[], Any]
) -> set[str]:
    """Finds those that the constructor changes but does not replace, as when it folds a scale into one."""
    given = [{name: torch.full_like(x, fill) for name, x in initial.items()} for fill in (2, 3)]
    held = []
    for values in given:
        with _written_on_arrival(partners, values):
            held.append(tensors_of(build()))
    return {name for name in names if not torch.equal(held[0][name], held[1][name]) and (held[0][name] != 2).any()}


@contextmanager
def _written_on_arrival(partners: Partners, values: Mapping[str, Any]) -> Iterator[None]:
    """Writes each weight as the candidate's constructor assigns it, so that whatever it derives from it follows."""

    def write(owner: Any, name: str, part: Any) -> None:
        if type(owner) is not partners.kind or part is None:
            return
        inner = {f"{name}.{key}": each for key, each in tensors_of(part).items()}
        for key, tensor in ({name: part} if isinstance(part, torch.Tensor) else inner).items():
            if key in partners.of_candidate and key not in written:
                written.add(key)
                partners.of_candidate[key].write(tensor, values)

    written: set[str] = set()
    with (
        modules.register_module_module_registration_hook(write),
        modules.register_module_parameter_registration_hook(write),
        modules.register_module_buffer_registration_hook(write),
    ):
        yield


def candidate_with(values: Mapping[str, Any], partners: Partners, build: Callable[[], Any]) -> Any:
    with _written_on_arrival(partners, values):
        candidate = build()
    share(values, partners, candidate, partners.of_candidate.keys() - partners.transformed)
    return candidate


def share(values: Mapping[str, Any], partners: Partners, candidate: Any, names: Collection[str]) -> None:
    for name, tensor in tensors_of(candidate).items():
        if name in names and partners.of_candidate[name].name in values:
            partners.of_candidate[name].write(tensor, values)


def variable_weights(reference: Any, partners: Partners) -> list[str]:
    """Lists the weights that can be varied. A buffer is a table of constants, unless it is a running statistic."""
    names = []
    for name, x in tensors_of(reference).items():
        is_weight = isinstance(x, torch.nn.Parameter) or "running_" in name
        if not x.is_floating_point() or not (
            is_weight or (x.numel() > 1 and is_constant(x) and partners.has_partner(name))
        ):
            continue
        if partners.has_partner(name):
            can_vary = is_constant(x) or not partners.has_others
        else:
            is_a_number = x.numel() == 1 and any(x.new_tensor(each) == x for each in partners.numbers)
            can_vary = not partners.has_others and not is_a_number
        names += [name] if can_vary else []
    return names


def shifts_among(results: list[Node]) -> set[str]:
    """Finds the operands that are only ever added, such as biases."""
    others: set[Node] = set()
    nodes = in_order(results)
    for node in reversed(nodes):
        is_moved = node.primitive in ("reshape", "broadcast", "permute") and node not in others
        if not is_moved and node.primitive not in ("add", "subtract"):
            others.update(node.args)
    return {each.setting for each in nodes if each.primitive == "operand" and each not in others}


def varied(name: str, initial: Any, pattern: str, longest: int, is_shift: bool, is_positive: bool) -> Any:
    """A matrix keeps its scale, so that a layer's outputs keep theirs. Any other weight is about 1, of either sign."""
    fill = Filler(torch.Generator().manual_seed(zlib.crc32(f"{name} {pattern}".encode())), longest, longest)
    x = torch.empty(initial.shape or (1,), dtype=initial.dtype)
    if sum(size > 1 for size in initial.shape) > 1 and not is_constant(initial) and not is_shift:
        spread = 1.5 * float(initial.detach().flatten()[: 2**16].float().square().mean().sqrt())
        if pattern == "sparse":
            fill.spikes(x.zero_(), longest, 1, at_edges=True)
        else:
            fill.normal(x, spread * (8 if pattern == "large" else 1))
    elif is_shift and not is_positive and pattern in ("unshifted", "sparse"):
        x.zero_()
    elif is_shift and pattern == "peaked":
        fill.spikes(x.fill_(-40), x.numel(), 1, at_edges=True)
    else:
        sizes = torch.empty_like(x).uniform_(0.5, 1.5, generator=fill.generator)
        x = fill.normal(x).sign_() * sizes * (0.5 if is_shift else 1) * (8 if pattern == "large" else 1)
    return (x.abs_() if is_positive else x).reshape(initial.shape)
