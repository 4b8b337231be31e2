"""The files that `opconform init` writes. Those for a named op follow from its signature alone."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from opconform.conformance.core.errors import UsageError
from opconform.conformance.generate.specs import example
from opconform.oracle import Op
from opconform.oracle.parameters import Parameter

_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t"}
_C_TYPES |= {name: f"{name}_t" for kind in ("int", "uint") for name in (f"{kind}{bits}" for bits in (8, 16, 32, 64))}


def rendered(template: str, ops: Sequence[Op] = (), language: str = "") -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(f"{template}.txt").render(ops=list(map(_Starter, ops)), language=language)


class _Starter:
    """What the templates are told of one op."""

    def __init__(self, op: Op) -> None:
        self._op, self.name, self.results, self.parameters = op, op.name, op.results, op.parameters
        self.dtype = next((each for each in op.dtypes if each.name == "float32"), op.dtypes[0])
        self.tensors = [*op.signature.operands, *op.signature.results]

    def signature(self, takes_out: bool) -> str:
        keywords = [each.name for each in self.parameters] + ["out"] * takes_out
        names = ", ".join([*self._op.tensors, *["*"] * bool(keywords), *keywords])
        return names if len(self.name + names) < 110 else f"\n{_wrapped(names + ',', '    ')}\n"

    @property
    def description(self) -> str:
        op, lines = self._op, []
        if op.is_backward:
            lines += [f"The gradient of {op.forward_op}, which is specified as follows.", ""]
        lines += [op.specification, ""]
        for each in op.signature.operands:
            axes = f" [{', '.join(each.words)}]" if each.words else ""
            lines.append(f"{each.name}: {op.dtype_of(each.name, self.dtype)}{axes}{', or absent' * each.optional}")
        lines.append(f"Results: {', '.join(f'{name} ({op.dtype_of(name, self.dtype)})' for name in op.results)}")
        call = example(op, self.dtype)
        keywords = (f"{name}={value!r}" for name, value in call.params.items())
        shapes = (f"{name} of shape {list(each.shape)}" for name, each in call.inputs.items())
        return "\n".join([*lines, "", _wrapped(f"A call has, for example, {', '.join([*shapes, *keywords])}.")])

    @property
    def pinned_dtypes(self) -> dict[str, str]:
        """The usual dtype of each operand that may have several, since a compiled kernel takes only one."""
        legal = self._op.signature.legal_dtypes[self.dtype]
        several = (each.name for each in self._op.signature.operands if legal[each.name][1:] and not each.optional)
        return {f"{name}.dtype": legal[name][0].name for name in several}

    @property
    def c_arguments(self) -> list[tuple[str, str]]:
        """For each tensor and parameter, how C declares it and how Python passes it."""
        return [*self._c_tensors(), *map(_c_parameter, self.parameters)]

    def _c_tensors(self) -> Iterator[tuple[str, str]]:
        for name in (each.name for each in self.tensors):
            if (dtype := self._op.dtype_of(name, self.dtype).name) not in _C_TYPES:
                raise UsageError(f"{self.name} takes {dtype}, for which C has no type")
            pointer = f"{'const ' * (name not in self.results)}{_C_TYPES[dtype]}* {name}"
            yield f"{pointer}, const int64_t* {name}_dims, int {name}_rank", f"*_tensor({name})"


def _c_parameter(parameter: Parameter) -> tuple[str, str]:
    name = parameter.name
    if parameter.kind == "flag":
        return f"int {name}", name
    if parameter.kind == "choice":
        return f"const char* {name}", f"str({name}).encode()"
    if parameter.kind == "number":  # A double would round a large integer twice on its way to a float.
        return f"long double {name}", f"ctypes.c_longdouble.from_buffer_copy(np.longdouble({name}))"
    c_type, dtype, ctype = (
        ("int64_t", "int64", "int64") if parameter.holds_integers else ("double", "float64", "double")
    )
    if parameter.kind in ("integer", "real") and parameter.default is not None:
        return f"{c_type} {name}", f"ctypes.c_{ctype}({name})"
    return f"const {c_type}* {name}, int {name}_count", f"*_list({name}, np.{dtype})"


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 112, initial_indent=indent, subsequent_indent=indent, break_long_words=False)
