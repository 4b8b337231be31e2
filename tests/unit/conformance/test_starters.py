"""The starters of `opconform init --op` fit every op."""

import ast
import inspect

from support.backends import loaded

from opconform.conformance.backends.harness import attempt
from opconform.conformance.backends.loading import load
from opconform.conformance.backends.reference import backend_named
from opconform.conformance.cli.starters import rendered
from opconform.conformance.generate.specs import examples
from opconform.conformance.judge.verdict import Standard, judge
from opconform.oracle import BUILT_IN_OPS

EVERY_OP = list(BUILT_IN_OPS.values())


def _in_c(folder, ops, body=None):
    source = rendered("op_c", ops)
    (folder / "my_kernels.c").write_text(source.replace("return 1;", body) if body else source)
    (folder / "my_kernels.py").write_text(rendered("op_c_backend", ops))
    return load(backend_named(str(folder / "my_kernels.py")))


def _cases(backend, op):
    support = backend.capabilities.ops[op]
    return (case for case in examples(op, support.dtypes[0]) if not support.excludes(case))


def test_each_op_reaches_its_function_in_c_which_declines_until_it_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0 -Wall -Werror")
    backend = _in_c(tmp_path, EVERY_OP)
    for op in EVERY_OP:
        outcome = attempt(backend, next(_cases(backend, op)))
        assert (outcome.error_kind, op.name in outcome.message) == ("unsupported", True), outcome.message


def test_each_function_in_python_has_its_op_s_signature(tmp_path):
    backend = loaded(tmp_path, rendered("op_python", EVERY_OP, "numpy"))
    for op in EVERY_OP:
        names = [*op.tensors, *(each.name for each in op.parameters)]
        assert list(inspect.signature(backend.function(op, "")).parameters) == names


def test_a_kernel_in_c_gets_its_shapes_and_parameters(tmp_path):
    body = """
      int64_t width = input_dims[input_rank - 1], length = output_dims[output_rank - 1], rows = 1;
      for (int k = 0; k < input_rank - 1; ++k) rows *= input_dims[k];
      if (pad_count != 2 || !input_rank) return 1;
      for (int64_t k = 0; k < rows * length; ++k) {
        int64_t x = k % length - pad[0];
        output[k] = x >= 0 && x < width ? input[k / length * width + x] : (float)value;
      }
      return 0;"""
    op = BUILT_IN_OPS["constant_pad_nd"]
    backend = _in_c(tmp_path, [op], body)
    cases = [case for case, _ in zip(_cases(backend, op), range(60), strict=False)]
    statuses = [judge(case, attempt(backend, case), Standard()).status for case in cases]
    assert set(statuses) == {"conforms", "unsupported"}


def test_the_starter_for_triton_defines_every_op():
    functions = ast.parse(rendered("op_triton", EVERY_OP)).body
    assert {each.name for each in functions if isinstance(each, ast.FunctionDef)} >= BUILT_IN_OPS.keys()
