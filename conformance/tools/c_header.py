"""Test vectors as one C header, for a board that has no Python."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from opconform.conformance.core.arrays import Array, parts, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.facts import entries
from opconform.conformance.judge.answers import Exact, Expected
from opconform.conformance.judge.expected import expected
from opconform.conformance.tools.legal_ends import legal_ends
from opconform.oracle import Tensor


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
        "results": [_tensor(name, each) | _bounds(case, answers[name]) for name, each in case.expected.items()],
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


def _bounds(case: Case, answer: Expected) -> dict[str, object]:
    if isinstance(answer, Exact):
        return {}
    low, high = legal_ends(case, answer)
    return {"low": _initializer(low), "high": _initializer(high)}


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
