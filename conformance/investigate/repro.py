"""A standalone script that exits non-zero while a bug is there, and 0 once it is fixed."""

import math
import textwrap
from collections.abc import Iterator, Sequence

from opconform.conformance.backends.harness import valid_sibling
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.formats.elements import python_values
from opconform.conformance.investigate.literals import Literals
from opconform.conformance.investigate.source import Source
from opconform.conformance.judge.answers import Exact, Expected, OneOf
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import SIDE_EFFECTS, Trial
from opconform.conformance.workers.client import MEMORY_LIMIT
from opconform.oracle import Tensor
from opconform.oracle.tensor import unravel

_MOST_CHECKED = 64
_FINISHED = 86
_WATCHING = f"""# The call runs in a child, since it may end its process with any status, 0 included.
if child := os.fork():
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(0 if status == {_FINISHED} else f"the process ended early, with status {{status}}")"""

# What switches off each library's telemetry. It has to run before the library is imported.
_WITHOUT_TELEMETRY = {
    "onnxruntime": ["import os", 'os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")'],
    "openvino": ["import sys", 'sys.modules.setdefault("openvino_telemetry", None)'],
}


def repro(backend: BackendUnderTest, trial: Trial, source: Source, cause: str) -> str:
    capabilities = backend.capabilities
    script = _Script(backend, trial, source, Literals(capabilities.arrays, capabilities.device))
    body, setup = list(script.lines()), list[str]()
    if trial.outcome.killer == "exit":
        script.literals.imports |= {"import os", "import sys"}
        body, setup = [*body, f"sys.exit({_FINISHED})"], [_WATCHING]
    elif trial.outcome.killer == "memory-limit":
        script.literals.imports.add("import resource")
        peak = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss"
        body.append(f'assert {peak} < {MEMORY_LIMIT // 1024}, "too much memory was used"')
    versions = ", ".join(f"{name} {version}" for name, version in capabilities.versions.items())
    said = f"{trial.case.op.name} on {backend.ref.label} ({versions}): {cause}"
    heading = [
        f"# {line}"
        for line in textwrap.wrap("".join(c if c.isprintable() else " " for c in said).replace("coding", "Coding"), 108)
    ]
    libraries = {*capabilities.versions, *(name.removeprefix("package:") for name in capabilities.code)}
    heading += [line for name, lines in _WITHOUT_TELEMETRY.items() if name in libraries for line in lines]
    setup += ['jax.config.update("jax_enable_x64", True)'] if capabilities.arrays == "jax" else []
    if (capabilities.arrays, capabilities.device) == ("torch", "cpu") and not trial.case.giant:
        setup.append("torch.set_num_threads(1)  # as in the run, since the threads decide how the work is divided")
        script.literals.imports.add("import torch")
    imports = sorted({*script.literals.imports, *source.imports}, key=lambda line: (line.startswith("from"), line))
    return (
        "\n\n".join(["\n".join(heading + imports), *setup, *dict.fromkeys(source.definitions), "\n".join(body)]) + "\n"
    )


def _out_keyword(names: Sequence[str]) -> str:
    return f"out=({', '.join(names)})" if len(names) > 1 else f"out={names[0]}"


class _Script:
    def __init__(self, backend: BackendUnderTest, trial: Trial, source: Source, literals: Literals) -> None:
        self.backend, self.trial, self.source, self.literals = backend, trial, source, literals
        self.case, self.kind = trial.case, trial.verdict.kind
        self.returned = list(trial.outcome.results)

    def lines(self) -> Iterator[str]:
        case, kind = self.case, self.kind
        if kind == "hang":
            self.literals.imports.add("import faulthandler")
            yield f"faulthandler.dump_traceback_later({math.ceil(self.backend.timeout(case))}, exit=True)"
        for other in (each for each in case.prior_calls if each.op is case.op and not each.violation):
            yield from self._inputs(other)
            yield f"earlier = {self._call(other)}"
        if kind == "clobbered":
            yield f"before = repr({self._earlier()})"
        yield from self._guarded_inputs() if kind == "mutated" else self._inputs(case)
        if case.violation:
            needs_out = self.backend.capabilities.ops[case.op].needs_out
            yield from self._outs(case.op.results) if needs_out else ()
            yield from (
                "try:",
                f"    {self._call(case, *[_out_keyword(case.op.results)] * needs_out)}",
                "except Exception as error:",
                '    print("refused:", error)',
                "else:",
            )
            yield '    raise SystemExit("an invalid call was accepted")'
            return
        if kind in ("mutated", "aliased"):
            yield f"before = {self._watched()}"
        if kind in SIDE_EFFECTS and not self.returned:  # the call may go on to raise, which is not the fault
            self.literals.imports.add("import contextlib")
            *staging, call = self._main_call()
            yield from (*staging, "with contextlib.suppress(Exception):", f"    {call}")
        else:
            yield from self._main_call()
        yield from self._checks()

    def _inputs(self, case: Case) -> Iterator[str]:
        for name, tensor in case.inputs.items():
            layout = case.layouts.get(name) if self.literals.arrays != "jax" else None
            yield f"{name} = {self.literals.tensor(tensor, layout)}"

    def _guarded_inputs(self) -> Iterator[str]:
        """Each within a buffer that has room on both sides, since a stray write may fall outside the elements."""
        for name, tensor in self.case.inputs.items():
            buffer, view = self.literals.guarded(tensor, self.case.layouts.get(name))
            yield from (f"{name}_storage = {buffer}", f"{name} = {view.format(f'{name}_storage')}")

    def _watched(self) -> str:
        suffix = "_storage" * (self.kind == "mutated")
        return f"repr([{', '.join(self._values(name + suffix) for name in self.case.inputs)}])"

    def _outs(self, names: Sequence[str]) -> Iterator[str]:
        case = self.case
        for name in names:
            dtype, shape = case.op.dtype_of(name, case.dtype), valid_sibling(case).shape_of(name)
            buffer, view = self.literals.out(dtype, shape, case.out_layout(shape))
            yield from (f"{name}_buffer = {buffer}", f"{name} = {view.format(f'{name}_buffer')}")

    def _call(self, case: Case, *extra: str) -> str:
        keywords = self.backend.capabilities.ops[case.op].keywords
        tensors = [name if name in case.inputs else "None" for name in case.op.tensors]
        params = [f"{name}={self.literals.number(value)}" for name, value in case.params.items() if name in keywords]
        return f"{self.source.callee}{', '.join([*tensors, *params, *extra])})"

    def _values(self, name: str) -> str:
        return self.literals.values_of(name, self.case.dtype.quantized)

    def _earlier(self) -> str:
        return self._values("earlier[0]" if len(self.returned) > 1 else "earlier")

    def _out_names(self) -> Sequence[str]:
        support = self.backend.capabilities.ops[self.case.op]
        return self.returned or support.results or self.case.op.results

    def _unpacked(self, call: str) -> Iterator[str]:
        """Yields the call, with its results bound to their names. A kernel may give None for one that it leaves out."""
        if len(self.returned) in (0, len(self.case.op.results)):
            yield f"{', '.join(self.returned) or 'result'} = {call}"
            return
        yield f"result = {call}"
        yield "results = result if isinstance(result, tuple | list) else [result]"
        yield f"{', '.join(self.returned)}, *_ = [each for each in results if each is not None]"

    def _main_call(self) -> Iterator[str]:
        case, support = self.case, self.backend.capabilities.ops[self.case.op]
        names = self._out_names()
        if support.needs_out or "out" in case.layouts:
            yield from self._outs(names)
            yield self._call(case, _out_keyword(names))
            return
        marked = any(UNWRITTEN in got.data or UNWRITTEN + 1 in got.data for got in self.trial.outcome.results.values())
        if marked and not case.giant:
            yield from self._dirty()
        if self.kind == "nondeterministic":
            first = self._call(case) + ("[0]" if len(self.returned) > 1 else "")
            yield f'assert len({{repr({self._values(first)}) for _ in range(50)}}) == 1, "the bits differ"'
        if case.repeat and self.returned:
            yield self._call(case)
        yield from self._unpacked(self._call(case))

    def _dirty(self) -> Iterator[str]:
        size = math.prod(self.case.result_shape) * self.case.dtype.size
        yield "# Fresh memory is marked, so that an element that is never written is not right by luck."
        self.literals.imports.add("import ctypes")
        yield f'getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)(-6, {UNWRITTEN ^ 0xFF:#x})'
        full = {
            "torch": f"torch.full([{size}], {UNWRITTEN:#x}, dtype=torch.uint8, device={self.literals.device!a})",
            "cupy": f"cupy.full({size}, {UNWRITTEN:#x}, np.uint8)",
        }.get(self.literals.arrays, f"np.full({size}, {UNWRITTEN:#x}, np.uint8)")
        yield f"[{full} for _ in range(8)]"

    def _checks(self) -> Iterator[str]:
        case, verdict, first = self.case, self.trial.verdict, self._out_names()[0]
        name = verdict.result or first
        match self.kind:
            case "shape":
                shapes = [case.shape_of(name), *(each.output.shape for each in case.plan.readings)]
                shapes = list(dict.fromkeys(shapes))
                test = f"in {shapes}" if shapes[1:] else f"== {shapes[0]}"
                yield f"assert tuple({name}.shape) {test}, {name}.shape"
            case "dtype" | "garbled" if name == case.op.index_result:
                yield f'assert "int" in str({name}.dtype), {name}.dtype'
            case "dtype" | "garbled" if (dtype := case.op.dtype_of(name, case.dtype)) is not case.dtype:
                yield f'assert str({name}.dtype).endswith("{dtype}"), {name}.dtype'
            case "dtype" | "garbled":
                yield f"assert {name}.dtype == {case.op.tensors[0]}.dtype, {name}.dtype"
            case "malformed":
                yield "results = result if isinstance(result, tuple | list) else [result]"
                yield f"assert len(results) <= {len(case.op.results)}"
                yield 'assert results and all(hasattr(each, "shape") for each in results), result'
            case "mutated" | "aliased":
                if self.kind == "aliased":
                    yield f"{first}[...] = 0"
                yield f'assert {self._watched()} == before, "the input, or the memory around it, has changed"'
            case "clobbered":
                yield f'assert repr({self._earlier()}) == before, "the earlier result has changed"'
            case "overrun":
                for each in self._out_names():
                    yield f"{each}[...] = {each}_buffer[0]"
                    yield f'assert len(set({self._values(f"{each}_buffer")})) == 1, "memory around out has changed"'
            case "format":
                strides = f"{first}.stride()" if self.literals.arrays == "torch" else f"{first}.strides"
                yield f'assert {strides}[1] < {strides}[-1], "the result is not channels-last"'
            case "value" | "index" | "unrepeatable" | "expected":
                right = expected(case, self.trial.outcome.positions)
                right |= {each: Exact.of(tensor) for each, tensor in case.expected.items()}
                for each in [name] if verdict.result else self.returned:
                    yield from self._compared(each, right[each])

    def _compared(self, name: str, answer: Expected) -> Iterator[str]:
        wrong, sampled, count = (self.trial.verdict.wrong, self.trial.outcome.positions, math.prod(answer.shape))
        chosen = list(range(count)) if wrong is None or count <= _MOST_CHECKED else wrong[:8].tolist()
        if len(chosen) == count:
            yield f"got = {self._values(name)}"
        else:
            places = [unravel(sampled[k] if sampled else k, answer.shape) for k in chosen]
            stored = f"{name}.int_repr()" if self.case.dtype.quantized else name
            yield f"got = [{stored}[at].item() for at in {places}]"
        right = python_values(Tensor.from_bits(answer.dtype, (), [answer.bits(k) for k in chosen]))
        yield f"expected = {self.literals.number(right)}"
        complaint = f'f"{name} is {{got}}, expected {{expected}}"'
        if isinstance(answer, Exact):
            yield f"assert repr(got) == repr(expected), {complaint}  # repr tells -0 from +0, and matches NaN"
            return
        if isinstance(answer, OneOf) and (answer.free is None or not answer.free.any()):
            options = [answer.options(k) for k in chosen]
            legal = [python_values(Tensor(answer.dtype, each.shape, each.tobytes())) for each in options]
            yield f"for x, legal in zip(got, {self.literals.number(legal)}):"
            yield f"    assert repr(x) in map(repr, legal), {complaint}"
            return
        precision = self.backend.standard.precision_for(self.case)
        # A kernel that is mended may take any reading of the case.
        readings = Case(self.case.op, self.case.params, self.case.inputs).readings
        others = [
            expected(each, sampled)[name] for each in readings[1:] and readings if each.result_shape == answer.shape
        ]
        lanes = [[lane for k in chosen for lane in each.allowed(k, precision)] for each in others or [answer]]
        ranges = [[list(span) for lane in each for span in lane] for each in zip(*lanes, strict=True)]
        why = f"  # by any legal arithmetic in {precision.accumulator(answer.dtype)}" * (
            self.case.weighs or self.case.op.sums or self.case.op.is_formula
        )
        yield f"allowed = {self.literals.number(ranges)}{why}"
        parts = "[part for z in got for part in (z.real, z.imag)]" if answer.dtype.kind == "complex" else "got"
        yield f"for x, ranges in zip({parts}, allowed):"
        yield f"    assert any(low <= x <= high or (x != x and low != low) for low, high in ranges), {complaint}"
