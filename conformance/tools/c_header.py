"""Test vectors as one C header, for a board that has no Python."""

from collections.abc import Iterator, Sequence
from math import inf, isnan
from pathlib import Path

import jinja2
import numpy as np

from opconform.conformance.core.arrays import Array, parts, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.facts import entries
from opconform.conformance.judge.answers import Exact, Expected, Ranges
from opconform.conformance.judge.expected import expected
from opconform.oracle import DType, Tensor
from opconform.oracle.precision import DEFAULT_PRECISION


def header(cases: Sequence[Case]) -> str:
    source = Path(__file__).with_name("vectors.h.jinja").read_text()
    template = jinja2.Template(source, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    return str(template.render(cases=[_case(case) for case in cases]))


def _case(case: Case) -> dict[str, object]:
    answers = expected(case)
    return {
        "id": _string(case.notes["id"]),
        "op": _string(case.op.name),
        "inputs": [_tensor(name, each) for name, each in case.inputs.items()],
        "results": [_tensor(name, each) | _bounds(answers[name]) for name, each in case.expected.items()],
        "params": [_parameter(name, value) for name, value in case.params.items() if value is not None],
    }


def _tensor(name: str, tensor: Tensor) -> dict[str, object]:
    part, elements = tensor.dtype.part, parts(raw(tensor), tensor.dtype)
    return {
        "name": _string(name),
        "dtype": tensor.dtype.name,
        "shape": tensor.shape,
        "width": part.width,
        "kind": {"float": "f", "int": "i"}.get(part.kind, "u"),
        "nan_above": hex(part.largest_bits + part.has_infinity if part.kind == "float" else 0),
        "count": len(elements),
        "data": _initializer(elements),
    }


def _initializer(elements: Array) -> str:
    """Returns the elements in hexadecimal, or one zero for none, since C has no empty array."""
    return ", ".join(map(hex, elements.tolist())) or "0"


def _bounds(answer: Expected) -> dict[str, object]:
    if isinstance(answer, Exact):
        return {}
    count = int(np.prod(answer.shape))
    lanes = [ranges for k in range(count) for ranges in answer.allowed(k, DEFAULT_PRECISION)]
    ends = np.array([list(_range_ends(ranges, answer.dtype.part)) for ranges in lanes], np.uint64).reshape(-1, 2)
    return {"low": _initializer(ends[:, 0]), "high": _initializer(ends[:, 1])}


def _range_ends(ranges: Ranges, part: DType) -> Iterator[int]:
    """Returns the bits of both ends if the legal values are one range. Otherwise high < low, which means no check."""
    distinct = {(inf, -inf) if isnan(low) else (low, high) for low, high in ranges}
    storable = len(distinct) == 1 and (part.has_infinity or isnan(ranges[0][0]) or inf not in map(abs, ranges[0]))
    return map(part.encode, ranges[0] if storable else (1, 0))


def _parameter(name: str, value: object) -> dict[str, object]:
    numbers = [] if isinstance(value, str) else entries(value)
    numbers = [part for each in numbers for part in ((each.real, each.imag) if isinstance(each, complex) else (each,))]
    return {
        "name": _string(name),
        "text": _string(value) if isinstance(value, str) else "NULL",
        "count": len(numbers),
        "reals": ", ".join(map(_real, numbers)) or "0",
        "integers": ", ".join(map(_integer, numbers)) or "0",
    }


def _string(text: str) -> str:
    """Returns a C literal of the text's UTF-8. An octal escape ends after three digits, and makes no trigraph."""
    if "\0" in text:
        raise UsageError(f"a C string cannot hold {text!r:.60}, which has a null character")
    content = text.encode(errors="surrogatepass")
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in content)
    return f'"{"".join(escaped)}"'


def _real(number: float) -> str:
    return repr(float(number)).replace("inf", "INFINITY").replace("nan", "NAN")


def _integer(number: float) -> str:
    whole = int(max(min(number, 2**63 - 1), -(2**63))) if number == number else 0
    return "INT64_MIN" if whole == -(2**63) else str(whole)
