"""Rules about the source that the import linter cannot state."""

import ast
import re
import sys

from support.paths import ROOT

from opconform.oracle import OPS


def _imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (prefix + alias.name for alias in node.names)


def test_the_oracle_keeps_to_the_standard_library():
    assert {name.partition(".")[0] for name in _imports("oracle")} - sys.stdlib_module_names == {"opconform"}


# What is about particular ops by its nature. Everything else in these two packages is the engine.
ABOUT_OPS = ("families", "fault_models", "adapters", "catalogue", "baselines.py", "conventions.py", "onnx_nodes.py")
ABOUT_OPS += ("mutants", "product_samples.py", "formula_samples.py")
ABOUT_OPS += ("tracing", "balls", "formulas", "check")  # a primitive of formulas may have the name of an op
ABOUT_OPS += ("pytorch.py", "init.py", "respelling.py", "readings.py", "verify", "equivalents.py", "distribution.py")
ORDINARY_WORDS = {"value", "input", "output", "pad", "stride", "dilation", "scales", "mode", "indices", "padding"}
ORDINARY_WORDS |= {"size", "strides", "output_shape", "clamp", "groups"}  # also the names of roles, facts and keys
ORDINARY_WORDS |= {"other"}  # also the function of a rule that takes a value from the other axis
ORDINARY_WORDS |= {"weight", "group"}  # also a formula of every recipe, and a key of a benchmark
ORDINARY_WORDS |= {"key", "scale"}  # also a word of messages, and a role
ORDINARY_WORDS |= {"softmax", "gelu"}  # also parts of a precision
ORDINARY_WORDS |= {"bias"}  # also the role of such an operand


def _spellings(path):
    """The texts that a file uses as a key, compares with, or looks for."""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Subscript(value=value, slice=ast.Constant(text)) | ast.Call(
                ast.Attribute(value, "get"), [ast.Constant(text), *_]
            ):
                yield text, ast.unparse(value)
            case ast.Compare(left, _, [right]):
                yield from (
                    (a.value, ast.unparse(b)) for a, b in ((left, right), (right, left)) if isinstance(a, ast.Constant)
                )


def test_the_engine_and_the_reports_name_no_op_operand_or_parameter():
    paths = [path for folder in ("conformance", "reports") for path in (ROOT / folder).rglob("*.py")]
    paths = [path for path in paths if not set(path.relative_to(ROOT).parts) & set(ABOUT_OPS)]
    names = {name for op in OPS.values() for name in (*op.roles, *(each.name for each in op.parameters))}
    assert len(paths) > 100
    for path in paths:
        texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
        assert not texts & {*OPS, *names} - ORDINARY_WORDS, path
        for text, holder in _spellings(path):
            assert text not in names or not re.search(r"params|inputs|results|tensors|name\b", holder), (path, text)
