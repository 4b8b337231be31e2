"""The rig. Its methods take and return plain data, since they are called from another process."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from opconform.conformance.check.boxes import Piece
from opconform.conformance.check.rig import calls, weights
from opconform.conformance.check.rig.patterns import Filler, Structure, fill_input, sum_lengths
from opconform.conformance.check.rig.reference import Arguments, Reference, seed_everything, tensors_of
from opconform.conformance.check.trials import Box, Outcome, Pairing, Problem, Refused, Sizes, Trial
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.core.user_code import error_with_line, import_user_code

_SELF = "self."  # starts the name of a weight among the operands
_NO_MODELS = None, "", False
_DOMAINS = ("any", "positive", "unit", "given")  # from the widest


def device_named(name: str) -> Any:
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.empty(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"the device {name!r:.40} cannot be used: {first_line(error)}") from None
    if device.type == "meta":
        raise UsageError("the device 'meta' computes nothing")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def _counters(problem: Problem) -> list[str]:
    """Lists the integers and the single numbers that a call both reads and updates."""
    read = (each for each in problem.updates if each.name in problem.operands and each.dtype.kind != "bool")
    return [x.name.removeprefix(_SELF) for x in read if not x.dtype.inexact or problem.operands[x.name].size == 1]


class Rig:
    _key: tuple[Sizes | None, str, bool]  # the sizes, the weights and the mode of the two models
    _model: Any
    _candidate: Any
    _weights: dict[str, Any]  # the reference's
    _inputs: dict[str, Any]
    _buffers: dict[str, Any]  # the candidate's own copies of the inputs
    _got: list[Any]
    _due: list[Any]
    _got_state: dict[str, Any]  # what the last call left in the candidate's own tensors, by the reference's names
    _due_state: dict[str, Any]
    _fingerprint: list[bytes]  # of the candidate's last results

    def __init__(self, reference: Path, device: str) -> None:
        self._device = device_named(device)
        self.reference = Reference(reference, self._device)
        self._switches = calls.arithmetic_switches()
        self._structures: dict[str, Structure] = {}
        self._domains: dict[str, str] | None = None
        self._path = ""
        self._forget_tensors()

    def device(self) -> tuple[str, int | None]:
        """Returns its name and, unless it is the CPU, the bytes that are free there."""
        is_cuda = self._device.type == "cuda"
        return str(self._device), torch.cuda.mem_get_info(self._device)[0] if is_cuda else None

    def stated_sizes(self) -> dict[str, int]:
        return self.reference.stated_sizes()

    def problem(self, sizes: Sizes, in_eval: bool = False) -> Problem:
        return self.reference.traced(sizes, in_eval)[0]

    def load_candidate(self, path: Path) -> Outcome:
        self._path = str(path)
        try:
            module = import_user_code(path, [str(path.resolve().parent)])
        except (UsageError, SyntaxError, ImportError) as error:
            raise UsageError(f"{path}: {error_with_line(error, self._path)}") from None
        except (Exception, SystemExit) as error:
            return self._raised(error)
        if not callable(getattr(module, "ModelNew", None)):
            raise UsageError(f"{path} has no ModelNew")
        self.use_candidate(module.ModelNew)
        return Outcome()

    def use_candidate(self, kind: Callable[..., Any]) -> None:
        self._kind, self._partners = kind, cache(self._pair)
        self._forget_tensors()

    def pairing(self, sizes: Sizes) -> Pairing | Outcome:
        model = self.reference.model(sizes, 0)
        try:
            partners = self._partners(sizes)
        except (Exception, SystemExit) as error:
            return self._raised(error)
        initial, variable = tensors_of(model), weights.variable_weights(model, partners)
        used = [name.removeprefix(_SELF) for name in self.problem(sizes).named("weight")]
        alone = [name for name in used if not partners.has_partner(name)]
        held = [name for name in alone if name not in variable and partners.has_others]
        constant = [name for name in held if weights.is_constant(initial[name])]
        unvaried = [name for name in constant if isinstance(initial[name], torch.nn.Parameter)]
        unpaired = [] if partners.draws_alike else [name for name in held if name not in constant]
        return Pairing([name for name in alone if name in variable], unpaired, unvaried)

    def prepare(self, trial: Trial) -> None:
        """Makes a trial's values, and runs the reference on them. Raises Refused if that raises an error."""
        if self._domains is None:
            self._find_domains(trial)
        self._trial, self._got, self._due, self._inputs = trial, [], [], {}
        key = trial.sizes, trial.weights, trial.in_eval
        problem = self.problem(trial.sizes, trial.in_eval)
        if key != self._key or self._needs_new_models:
            if trial.sizes != self._key[0]:
                self._forget_tensors()
            self._model = self._candidate = None
            self._model, self._key = self._reference_model(trial), key
            self._weights = {name: x.detach() for name, x in tensors_of(self._model).items()}
        self._arguments = self._filled(trial)
        self._inputs, found = self._arguments.tensors, self.reference.traced(trial.sizes, trial.in_eval)[1]
        self._changed = found.changed
        # A model that keeps a state in its weights is given them afresh for each call.
        self._weights |= {name: self._weights[name].clone() for name in self._kept_state()}
        seed_everything(trial.seed)
        self._draws = {name: draw() for name, draw in found.notes.draws.items()}
        copies = {name: x.clone() for name, x in self._inputs.items() if name in self._changed}
        try:
            with calls.switched(self._switches):
                self._due = calls.results_of(self._model, self._arguments.holding(copies), trial.seed, self._device)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise Refused(error_with_line(error, str(self.reference.path))) from None
        state = tensors_of(self._model)
        self._due_state = {each.name: state[each.name.removeprefix(_SELF)].detach().clone() for each in problem.updates}
        for name in self._kept_state() if not self._needs_new_models else ():
            state[name].data.copy_(self._weights[name])

    def call(self, marks_memory: bool = True, seed: int | None = None) -> Outcome:
        """Runs the candidate. Its inputs lie where they did in the call before, as they would in a loop."""
        trial = self._trial
        for name, x in self._inputs.items():
            held = self._buffers.get(name)
            is_reusable = held is not None and (held.shape, held.stride(), held.dtype) == (x.shape, x.stride(), x.dtype)
            self._buffers[name] = self._buffers[name].copy_(x) if is_reusable else x.clone()
        try:
            with calls.fresh_memory_marked(marks_memory):
                candidate = self._built_candidate()
                arguments = self._arguments.holding(self._buffers)
                got = calls.results_of(candidate, arguments, trial.seed if seed is None else seed, self._device)
            if fault := calls.misshapen(got, self._due):
                return fault
            self._got = [each.as_subclass(torch.Tensor).detach().to(self._device) for each in got]
            before, self._fingerprint = self._fingerprint, calls.fingerprint(self._got)
        except torch.OutOfMemoryError:
            raise
        except (Exception, SystemExit) as error:
            return self._raised(error)
        for name, x in self._inputs.items():
            if name not in self._changed and not calls.has_same_bits(x, self._buffers[name]):
                return Outcome("changed input", f"it wrote to its input `{name}`, which the reference leaves alone")
        return Outcome(repeats=before == self._fingerprint, updated=self._read_state())

    def furthest_apart(self, result: int) -> int:
        return calls.furthest_apart(*self._both(result))

    def results(self, result: int, box: Box) -> list[Array]:
        """Returns a box of the candidate's result, and the same of the reference's."""
        return [_array(each, box) for each in self._both(result)]

    def pieces(self, pieces: Sequence[Piece]) -> dict[Piece, Array]:
        operands = self._inputs | self._draws | {_SELF + name: x for name, x in self._weights.items()}
        return {each: _array(operands[each.name], each.box) for each in pieces}

    def save(self, path: Path, has_earlier_call: bool) -> bool:
        """Writes all that a script needs to make the prepared call. Returns False if the candidate cannot be built."""
        trial = self._trial
        seed_everything(_seed_of(trial))
        call = {"version": 1, "seed": trial.seed, "model_seed": _seed_of(trial), "in_eval": trial.in_eval}
        try:
            init_inputs = list(self.reference.module(trial.sizes).get_init_inputs())
            self._candidate = None
            held = self._weights | tensors_of(self._built_candidate())
            inputs = self._arguments.holding({name: x.cpu() for name, x in self._inputs.items()})
            tensors = {"weights": {name: x.detach().cpu() for name, x in held.items()}, "inputs": inputs}
            torch.save({**call, **tensors, "init_inputs": init_inputs, "earlier_call": has_earlier_call}, path)
        except Exception:
            return False
        return True

    def _forget_tensors(self) -> None:
        self._key, self._model, self._candidate = _NO_MODELS, None, None
        self._weights, self._buffers, self._fingerprint = {}, {}, []

    @property
    def _needs_new_models(self) -> bool:
        """Whether a call changes more than statistics that can be put back."""
        problem, found = self.reference.traced(self._trial.sizes, self._trial.in_eval)
        return problem.remembers or any(each.name in found.stored for each in problem.updates)

    def _both(self, result: int) -> tuple[Any, Any]:
        if update := self.problem(self._trial.sizes, self._trial.in_eval).update_numbered(result):
            return self._got_state[update.name], self._due_state[update.name]
        return self._got[result], self._due[result]

    def _read_state(self) -> tuple[tuple[str, str], ...]:
        """A candidate may leave a tensor alone if no result reads it, as one that is written for inference does."""
        problem, partners = self.problem(self._trial.sizes, self._trial.in_eval), self._partners(self._trial.sizes)
        held = tensors_of(self._candidate) if problem.updates else {}
        names, self._got_state = [], {}
        for name, due in self._due_state.items():
            own = partners.namesake_of(name.removeprefix(_SELF))
            if own in held and (held[own].shape, held[own].dtype) == (due.shape, due.dtype):
                got = held[own].detach().to(self._device)
                if name in problem.operands or not got.equal(self._weights[name.removeprefix(_SELF)]):
                    self._got_state[name] = got
                    names.append((name, own))
        return tuple(names)

    def _kept_state(self) -> list[str]:
        problem = self.problem(self._trial.sizes, self._trial.in_eval)
        names = dict.fromkeys([*problem.named("weight"), *(each.name for each in problem.updates)])
        return [name.removeprefix(_SELF) for name in names if name in self._changed]

    def _raised(self, error: BaseException) -> Outcome:
        return Outcome("error", f"it raised {error_with_line(error, self._path)}")

    def _pair(self, sizes: Sizes) -> weights.Partners:
        return weights.pair(self.reference.model(sizes, 0), partial(self.reference.build, self._kind, sizes, 0))

    def _reference_model(self, trial: Trial) -> Any:
        model, partners = self.reference.model(trial.sizes, _seed_of(trial)), self._partners(trial.sizes)
        problem, tensors = self.problem(trial.sizes, trial.in_eval), tensors_of(model)
        lengths, shifts = sum_lengths(problem.results), weights.shifts_among(problem.results)
        keeps_signs = (self._domains or {}).get(_SELF) == "positive"
        for name in weights.variable_weights(model, partners) if trial.weights != "initial" else ():
            x, first = tensors[name], partners.twins.get(name, name)
            twins = [each for each in tensors if partners.twins.get(each, each) == first]
            is_positive = any("var" in each for each in twins) or (keeps_signs and bool((x > 0).all()))
            longest, is_shift = lengths.get(_SELF + first, (1, 1))[1], _SELF + first in shifts
            x.data.copy_(weights.varied(first, x, trial.weights, longest, is_shift, is_positive).reshape(x.shape))
        for name in _counters(problem) if trial.weights != "initial" else ():
            if partners.namesake_of(name):
                tensors[name].data += 1
        return _placed(model, self._device, trial.in_eval)

    def _built_candidate(self) -> Any:
        """It is built anew for each set of weights, so it may keep what it works out from them."""
        trial, partners = self._trial, self._partners(self._trial.sizes)
        if self._candidate is None or self._needs_new_models:
            build = partial(self.reference.build, self._kind, trial.sizes, _seed_of(trial))
            self._candidate = _placed(
                weights.candidate_with(self._weights, partners, build), self._device, trial.in_eval
            )
        elif state := self._kept_state():
            names = [name for name, each in partners.of_candidate.items() if each.name in state]
            weights.share(self._weights, partners, self._candidate, names)
        return self._candidate

    def _filled(self, trial: Trial) -> Arguments:
        arguments = self.reference.arguments(trial.sizes, trial.seed)
        lengths = sum_lengths(self.problem(trial.sizes, trial.in_eval).results)
        generator = torch.Generator(self._device).manual_seed(trial.seed + 1_000_003)
        for name, x in arguments.tensors.items():
            if name in self._structures:
                pattern = trial.inputs if trial.only in ("", name) else "normal"
                fill, domain = Filler(generator, *lengths.get(name, (1, 1))), (self._domains or {}).get(name, "any")
                fill_input(x, pattern, fill, self._structures[name], domain)
        for name, kept in trial.kept:
            flat = arguments.tensors[name].flatten().clone()
            flat[: kept.start] = flat[kept.stop :] = 0
            arguments.tensors[name].copy_(flat.reshape(arguments.tensors[name].shape))
        return arguments

    def _find_domains(self, trial: Trial) -> None:
        """Narrows the values of each input, and the signs of the weights, until the reference gives no NaN."""
        first, second = (self.reference.arguments(trial.sizes, seed).tensors for seed in (0, 1))
        self._structures = {name: Structure.of(x, second[name]) for name, x in first.items()}
        names, guarded = list(first), self.reference.traced(trial.sizes, trial.in_eval)[1].notes.needs_probabilities
        in_unit = [name for name, x in first.items() if guarded and bool(((x >= 0) & (x <= 1)).all())]
        del first, second

        def count_nans(domains: dict[str, str], pattern: str = "varied") -> float:
            self._domains, self._key = domains, _NO_MODELS
            try:
                self.prepare(trial._replace(inputs="normal", weights=pattern, only="", kept=()))
            except Refused:
                return float("inf")
            return sum(int(x.isnan().sum()) for x in self._due)

        widest = dict.fromkeys(in_unit, "unit")
        if count_nans(widest):
            given = dict.fromkeys(names, "given")
            usual = count_nans(given, "initial")
            widest = {_SELF: "positive"} if count_nans(given) > usual else {}
            for name in names:
                allowed = _DOMAINS[2 if name in in_unit else 0 :]
                fitting = (x for x in allowed if count_nans(given | widest | {name: x}, "initial") <= usual)
                widest[name] = next(fitting, "given")
        self._domains, self._key = widest, _NO_MODELS


class LocalRig:
    """A rig in the caller's own process, for candidates that are known not to crash or hang."""

    starts = 1

    def __init__(self, reference: Path, device: str) -> None:
        self.rig = Rig(reference, device)

    def ask(self, method: str, *arguments: Any, seconds: float = 0) -> Any:
        return getattr(self.rig, method)(*arguments)

    def close(self) -> None:
        pass


def _seed_of(trial: Trial) -> int:
    """Returns the seed under which both models are built. A weight that cannot be varied still changes with it."""
    return sum(trial.weights.encode()) if trial.weights != "initial" else 0


def _placed(model: Any, device: Any, in_eval: bool) -> Any:
    if not isinstance(model, torch.nn.Module):
        return model
    return model.to(device).eval() if in_eval else model.to(device)


def _array(tensor: Any, box: Box) -> Array:
    """Returns a copy that holds each value exactly, in a dtype that NumPy has."""
    part = tensor[tuple(slice(each.start, each.stop) for each in box)].cpu()
    array: Array = (part.float() if part.is_floating_point() and part.itemsize < 4 else part).numpy().copy()
    return array
