"""An op's parameters: their kinds, their defaults and their one full spelling."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Params = dict[str, Any]
Ints = Sequence[int]
Pairs = Sequence[Ints]
Reals = Sequence[float] | None
REQUIRED: Any = object()


class InvalidCase(ValueError):
    """The op is not defined for these arguments. `constraint` names the rule that they break."""

    def __init__(self, message: str, constraint: str = "signature") -> None:
        super().__init__(message)
        self.constraint = constraint


# What a parameter is for. The engine goes by this, and never by a parameter's name.
Role = Literal[
    "shape",  # of the forward's input, which a backward is told
    "size",  # of the output
    "scale",  # of the output to the input
    "window",
    "stride",
    "dilation",
    "pad",  # or a crop
    "output_pad",  # of a transposed convolution
    "groups",
    "restated",  # it says again what a shape says
    "zero_point",
    "quantum",  # the scale of a quantized tensor
    "fill",
    "block",
    "axis",
    "shift",
    "divisor",
    "mode",
    "region",  # of the input
    "clamp",
    "coefficient",
    "amount",  # of a user's op, for whatever purpose
]


@dataclass(frozen=True)
class Parameter:
    """A keyword of an op. One integer may stand for all of a `per_axis`. A callable default is given the others."""

    name: str
    kind: Literal["flag", "choice", "integer", "number", "integers", "per_axis", "pairs", "scales", "real", "reals"]
    role: Role
    length: int | None = None
    default: Any = REQUIRED
    values: Sequence[Any] = ()  # of a choice; or the small integers to draw from, the plainest first
    halves: bool = False  # a list that has every axis's start, and then every axis's end

    @property
    def options(self) -> Sequence[Any]:
        return (False, True) if self.kind == "flag" else self.values

    @property
    def holds_integers(self) -> bool:
        return self.kind in ("integer", "integers", "per_axis", "pairs")

    def default_among(self, params: Mapping[str, Any]) -> Any:
        """Returns the default in full, or REQUIRED."""
        if self.default is REQUIRED or self.default is None:
            return self.default
        return self.normalize(self.default(params) if callable(self.default) else self.default)

    def normalize(self, value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        match self.kind:
            case "flag":
                return bool(self._checked(value, value in (True, False), "true or false"))
            case "choice":
                return self._checked(value, value in self.values, f"one of {', '.join(map(repr, self.values))}")
            case "integer":
                return self._integer(value)
            case "number":
                return self._checked(value, isinstance(value, numbers.Complex), "a number")
            case "per_axis":
                each = value if isinstance(value, list | tuple) else [value]
                return self._list([*each] * (self.length or 1) if len(each) == 1 else each, self._integer)
            case "integers":
                lone = self.role in ("shift", "axis", "zero_point", "restated") and isinstance(value, numbers.Integral)
                return self._list([value] if lone else value, self._integer)
            case "pairs":
                return self._list(value, self._pair)
            case "scales":
                return self._list(value, self._scale)
            case "real":
                return self._real(value)
            case "reals":
                lone = self.role == "quantum" and isinstance(value, numbers.Real)
                return self._list([value] if lone else value, self._real)

    def _checked(self, value: Any, right: bool, wanted: str) -> Any:
        if not right:
            raise InvalidCase(f"{self.name} needs {wanted}, got {value!r:.60}")
        return value

    def _integer(self, value: Any) -> int:
        right = type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))
        return int(self._checked(value, right, "integers"))

    def _real(self, value: Any) -> float:
        is_real = isinstance(value, numbers.Real) and value == value
        if self.role == "clamp":
            self._checked(value, is_real, "numbers")
        else:
            self._checked(value, is_real and abs(float(value)) < 1e30, "finite numbers")
        return value if type(value) is int else float(value)

    def _scale(self, value: Any) -> float:
        right = isinstance(value, numbers.Real) and 1e-30 < float(value) < 1e30
        return float(self._checked(value, right, "positive numbers"))

    def _pair(self, value: Any) -> list[int]:
        self._checked(value, isinstance(value, list | tuple) and len(value) == 2, "[before, after] pairs")
        return [self._integer(item) for item in value]

    def _list(self, value: Any, item: Callable[[Any], Any]) -> list[Any]:
        self._checked(value, isinstance(value, list | tuple), "a list")
        self._checked(value, self.length in (None, len(value)), f"{self.length} entries")
        return [item(entry) for entry in value]


def normalize(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> Params:
    """Returns every parameter, with defaults filled in and per-axis ones as full lists."""
    names = [parameter.name for parameter in parameters]
    for name in given:
        if name not in names:
            raise InvalidCase(f"unknown parameter {name!r}; the parameters are {', '.join(names)}")
    params: Params = {}
    for parameter in parameters:
        value = given.get(parameter.name)
        # PyTorch spells an absent stride as [], and ONNX an absent input as an empty tensor.
        optional = callable(parameter.default) or (parameter.default is None and parameter.length is None)
        absent = value is None or (optional and hasattr(value, "__len__") and not len(value))
        params[parameter.name] = parameter.default_among(params) if absent else parameter.normalize(value)
        if params[parameter.name] is REQUIRED:
            raise InvalidCase(f"missing parameter {parameter.name!r}")
    return params
