"""Reads the call and the results that the flags of `compare` name."""

from argparse import Namespace
from collections.abc import Mapping, Sequence

import numpy as np

from opconform.conformance.core.arrays import as_indices, raw, with_int64_indices, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UnstatedDType, UsageError, unknown
from opconform.conformance.core.names import dtype_named
from opconform.conformance.formats import limits
from opconform.conformance.formats.dumps import Hints, read_beside, read_dump
from opconform.conformance.run.options import shape_from
from opconform.conformance.tools.vectors import within_planes
from opconform.oracle import Op, Params, Shape, Tensor
from opconform.oracle.signature import Operand


def own_layout(op: Op) -> str:
    return "nhwc" if op.channels_last else "nchw"


def read_dumps(
    arguments: Namespace, op: Op, params: Params, inward: str, outward: str
) -> tuple[Case, dict[str, Tensor]]:
    """Reads the case and its results in the op's own layout, from dumps in the layouts `inward` and `outward`."""
    own = own_layout(op)
    big, index_type = arguments.byte_order == "big", dtype_named(arguments.indices_dtype)
    given, case = named_dumps(arguments, op), _read_case(arguments, op, params, inward)
    stated = _by_operand(arguments.dtype, "--dtype", op).get(op.tensors[0])
    is_stated = stated is not None and dtype_named(stated) is case.dtype

    results = {}
    for name in op.results:
        shape = case.shape_of(name)
        stored = tuple(shape[axis] for axis in _axis_order(len(shape), own, outward if _is_image(op, name) else own))
        if arguments.output_shape and name in (op.results[0], op.index_result):
            stored = shape_from(arguments.output_shape, "--output-shape")
        is_index = name == op.index_result
        hints = Hints(index_type if is_index else op.dtype_of(name, case.dtype), stored, big, is_stated)
        file = arguments.output if name == op.results[0] else given.get(name)
        if dump := read_dump(file, name, hints) if file else read_beside(arguments.output, name, hints):
            results[name] = _change_layout(dump, outward, own) if _is_image(op, name) else dump
    frame = arguments.index_frame or ("tensor" if (arguments.indices or "").lower().endswith(".pb") else "plane")
    if frame == "tensor" and op.index_result and op.index_result in results:
        results[op.index_result] = within_planes(case, as_indices(results[op.index_result]))
    return case, results


def _read_case(arguments: Namespace, op: Op, params: Params, layout: str) -> Case:
    """Reads the operands. One that is not named with --tensor may lie in the input's file."""
    files = {op.tensors[0]: arguments.input, **named_dumps(arguments, op)}
    dtypes = {name: dtype_named(text) for name, text in _by_operand(arguments.dtype, "--dtype", op).items()}
    shapes = {name: shape_from(text, "--shape") for name, text in _by_operand(arguments.shape, "--shape", op).items()}
    inputs, is_stated = dict[str, Tensor](), bool(dtypes)
    for operand in op.signature.operands:
        name, hints = operand.name, Hints(big_endian=arguments.byte_order == "big", stated=is_stated)
        if name == op.index_operand:
            hints = hints._replace(dtype=dtype_named(arguments.indices_dtype), shape=_stored_shape(op, inputs, layout))
        elif inputs:
            first = inputs[op.tensors[0]]
            hints = hints._replace(dtype=op.dtype_of(name, first.dtype), shape=_bias_shape(op, params, inputs, operand))
        hints = hints._replace(dtype=dtypes.get(name, hints.dtype), shape=shapes.get(name, hints.shape))
        try:
            dump = read_dump(files[name], name, hints) if name in files else read_beside(arguments.input, name, hints)
        except UnstatedDType as error:
            if not inputs:
                raise
            raise UsageError(f"{error}; for this one, give --shape {name}=SIZES") from None
        if dump is None and not operand.optional:
            raise UsageError(f"{op.name} needs {'--indices' if name == op.index_operand else f'--tensor {name}=FILE'}")
        if dump is None:
            continue
        if dump.shape != shapes.get(name, dump.shape):
            said = f"it has shape {list(dump.shape)}, not {list(shapes[name])} as --shape says"
            raise UsageError(f"{files.get(name, arguments.input)}: {said}")
        dump = with_int64_indices(op, name, dump)
        inputs[name] = _change_layout(dump, layout, own_layout(op)) if _is_image(op, name) else dump
    case = Case(op, params, inputs)
    if case.violation:
        raise UsageError(str(case.violation))
    limits.check_case(case)
    return case


def _stored_shape(op: Op, inputs: Mapping[str, Tensor], layout: str) -> Shape:
    """Returns the shape that the first operand has in its dump."""
    shape = inputs[op.tensors[0]].shape
    return tuple(shape[axis] for axis in _axis_order(len(shape), own_layout(op), layout))


def _bias_shape(op: Op, params: Params, others: Mapping[str, Tensor], operand: Operand) -> Shape | None:
    """Returns the usual shape of a bias, which has an element for each output channel. Another operand has none."""
    if operand.role != "bias":
        return None
    case = Case(op, params, others)
    if case.violation:
        raise UsageError(str(case.violation))
    return (dict(zip(case.axis_names(op.results[0]), case.result_shape, strict=True))[operand.words[-1]],)


def _by_operand(values: Sequence[str] | None, flag: str, op: Op) -> dict[str, str]:
    """Reads the uses of a flag that takes [NAME=]VALUE. One without a name is for the first operand."""
    given = {name or op.tensors[0]: value for name, _, value in (each.rpartition("=") for each in values or ())}
    if strangers := [name for name in given if name not in op.tensors]:
        raise unknown(f"operand of {op} in {flag}:", strangers[0], op.tensors)
    return given


def _is_image(op: Op, name: str) -> bool:
    """Returns whether --layout holds for a tensor. A convolution's weight has its channels where an image does."""
    return op.roles[name] != "coordinates"


def named_dumps(arguments: Namespace, op: Op) -> dict[str, str]:
    """Returns the files of the operands and the results after the first."""
    given = {name: file for name, _, file in (each.partition("=") for each in arguments.tensor or ())}
    for name, file in given.items():
        if name not in (others := [*op.tensors[1:], *op.results[1:]]) or not file:
            raise UsageError(f"--tensor takes NAME=FILE, where {op.name} has {', '.join(others) or 'no other tensor'}")
    if arguments.indices:
        if not (index := op.index_operand or op.index_result):
            raise UsageError(f"{op.name} has no indices")
        given[index] = arguments.indices
    return given


def _axis_order(rank: int, source: str, target: str) -> list[int]:
    """Returns the permutation of axes from one layout to another."""
    if source == target or rank < 3:
        return list(range(rank))
    return [0, rank - 1, *range(1, rank - 1)] if source == "nhwc" else [0, *range(2, rank), 1]


def _change_layout(tensor: Tensor, source: str, target: str) -> Tensor:
    if source == target:
        return tensor
    moved = np.transpose(raw(tensor).reshape(tensor.shape), _axis_order(len(tensor.shape), source, target))
    return with_raw(tensor, moved, moved.shape)
