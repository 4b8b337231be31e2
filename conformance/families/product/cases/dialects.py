"""Spells a drawn convolution as each dialect does."""

from collections.abc import Iterator
from itertools import product

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.families.product.cases.convolutions import Channels, Convolution, ConvolutionCases
from opconform.conformance.families.product.cases.finishing import breaking_finish, plain_finish
from opconform.conformance.families.product.cases.matrices import MatrixCases
from opconform.conformance.families.product.cases.paths import in_patterns
from opconform.conformance.generate.cases import Cases
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.patterns import Pattern
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.axes import Window
from opconform.oracle.contractions import transposed_length


def _call(op: Op, convolution: Convolution, input: Shape, weight: Shape, params: Params) -> Geometry:
    groups, _, outputs = convolution.channels
    bias = {"bias": (groups * outputs,)} if convolution.has_bias and "bias" in op.tensors else {}
    return Geometry(op, {"input": input, "weight": weight, **bias}, op.normalize(plain_finish(op) | params))


class _ChannelsFirst(ConvolutionCases):
    def groups_of(self, geometry: Geometry) -> int:
        return int(geometry.params.get("groups") or geometry.params["group"])

    def _call(self, convolution: Convolution, params: Params) -> Geometry:
        groups, inputs, outputs = convolution.channels
        channels = (groups * inputs, outputs) if self.transposed else (groups * outputs, inputs)
        input = (*convolution.batch, groups * inputs, *convolution.sizes)
        return _call(self.op, convolution, input, (*channels, *(each.kernel for each in convolution.windows)), params)


class TorchConvolutions(_ChannelsFirst):
    def spelled(self, convolution: Convolution, draw: Draw | None = None) -> Geometry:
        _, stride, padding, _, dilation = map(list, zip(*convolution.windows, strict=True))
        params = {"stride": stride, "padding": padding, "dilation": dilation, "groups": convolution.channels.groups}
        return self._call(convolution, params | ({"output_padding": convolution.extras} if self.transposed else {}))


class OnnxConvolutions(_ChannelsFirst):
    def spelled(self, convolution: Convolution, draw: Draw | None = None) -> Geometry:
        """A list that changes nothing is left out."""
        kernel, strides, before, after, dilations = map(list, zip(*convolution.windows, strict=True))
        params: Params = {"group": convolution.channels.groups}
        params |= {name: each for name, each in (("strides", strides), ("dilations", dilations)) if max(each) > 1}
        if draw and draw.chance(0.5):
            params["kernel_shape"] = kernel
        if self.transposed and any(convolution.extras):
            params["output_padding"] = convolution.extras
        way = draw.choice(("pads",) * 6 + ("SAME_UPPER", "SAME_LOWER", "VALID", "output_shape")) if draw else "pads"
        if way == "output_shape" and self.transposed:
            params[way] = list(map(transposed_length, convolution.sizes, convolution.windows, convolution.extras))
        elif way.isupper():
            params["auto_pad"] = way
        elif any(before + after):
            params["pads"] = before + after
        return self._call(convolution, params)

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        """A transposed convolution also meets each way to state its size, with padding that is odd and even."""
        yield from super().edges(op, dtype)
        if not self.transposed or dtype is not op.dtypes[0]:
            return
        ways: list[Params] = [{"auto_pad": each} for each in ("SAME_UPPER", "SAME_LOWER", "VALID")]
        for rank, extra in product((1, 2), (0, 1, 2)):
            windows = [Window(4, 3, 0, 0)] * rank
            call = self.spelled(Convolution((1,), Channels(1, 2, 2), [3] * rank, windows, [extra] * rank))
            sizes = [{"output_shape": [length + extra] * rank} for length in (7, 8, 9, 10)]
            yield from in_patterns(op, dtype, map(call.with_params, [*ways, *sizes]), [Pattern.INTEGERS])

    def restated(self, geometry: Geometry) -> Geometry:
        return geometry.with_params(
            {"kernel_shape": geometry.params["kernel_shape"] and list(geometry.shapes["weight"][2:])}
        )

    def params_breaking(self, base: Case, constraint: str) -> Params:
        rank = len(base.shape) - 2
        zeros, ones = [0] * rank, [1] * rank
        changes: dict[str, Params] = {
            "C3": {"strides": zeros},
            "C4": {"pads": [-1, *zeros[1:], *ones]},
            "C9": {"auto_pad": "VALID", "pads": ones + ones},
            "C10": {"output_padding": [9] * rank},
        }
        return changes.get(constraint, {}) | breaking_finish(base, constraint)


class TfConvolutions(ConvolutionCases):
    def __init__(self, op: Op) -> None:
        super().__init__(op)
        if "1" in op.signature.operands[1].words:
            self.GROUPINGS = ("depthwise",)
        elif self.transposed:
            self.GROUPINGS = ("dense",)
        else:  # depthwise layers have an op of their own
            self.GROUPINGS = "dense", "dense", "dense", "grouped"

    def groups_of(self, geometry: Geometry) -> int:
        sizes = dict(geometry.dimensions)
        return 1 if self.transposed else sizes["C"] // sizes.get("Cg", 1)

    def spelled(self, convolution: Convolution, draw: Draw | None = None) -> Geometry:
        (groups, inputs, outputs), windows = convolution.channels, convolution.windows
        kernel, strides, before, after, dilations = map(list, zip(*windows, strict=True))
        params: Params = {"strides": strides, "padding": "SAME" if any(before + after) else "VALID"}
        if self.GROUPINGS == ("depthwise",):
            channels, weight = Channels(groups * inputs, 1, outputs), (1, *kernel, groups * inputs * outputs)
        elif self.transposed:
            channels, weight = Channels(1, groups * inputs, outputs), (outputs, *kernel, groups * inputs)
        else:
            channels, weight = convolution.channels, (groups * outputs, *kernel, inputs)
        if self.transposed:
            along = zip(convolution.sizes, kernel, strides, convolution.extras, strict=True)
            sizes = [_output_size(*each, params["padding"]) for each in along]
            params["output_shape"] = [*convolution.batch, *sizes, outputs]
        else:
            params["dilations"] = dilations
        input = (*convolution.batch, *convolution.sizes, groups * inputs)
        return _call(self.op, convolution._replace(channels=channels), input, weight, params)

    def restated(self, geometry: Geometry) -> Geometry:
        if not self.transposed or min(strides := geometry.params["strides"]) < 1:
            return geometry
        (batch, *sizes, _), (outputs, *kernel, _) = geometry.shape, geometry.shapes["weight"]
        given, padding = geometry.params["output_shape"][1:3], geometry.params["padding"]
        least = [_output_size(*each, 0, padding) for each in zip(sizes, kernel, strides, strict=True)]
        lengths = [n if 0 <= n - low < stride else low for n, low, stride in zip(given, least, strides, strict=True)]
        return geometry.with_params({"output_shape": [batch, *lengths, outputs]})

    def params_breaking(self, base: Case, constraint: str) -> Params:
        return breaking_finish(base, constraint)


def _output_size(size: int, kernel: int, stride: int, extra: int, padding: str) -> int:
    return (size - 1) * stride + (1 if padding == "SAME" else kernel) + extra % stride


def tf_cases(op: Op) -> Cases:
    return TfConvolutions(op) if op.is_on_images else MatrixCases(op)
