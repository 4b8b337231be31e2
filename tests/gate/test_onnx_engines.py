"""`--backend onnx:FILE.py`, on engines that are ONNX's evaluator with a fault of the test's choosing."""

import subprocess
import sys

import onnx
import pytest
from zoo.graphs import normal, parsed

import opconform
from opconform.conformance.backends.frameworks.onnx_engine import engine_results

ENGINE = """
import numpy as np
from onnx.reference import ReferenceEvaluator
DTYPES, DOMAIN = ["float32"], {{"elements": {{"max": 300}}}}
{declarations}
def run(model, inputs):
    kinds, x = {{node.op_type for node in model.graph.node}}, next(iter(inputs.values()))
    results = ReferenceEvaluator(model).run(None, inputs)
    {fault}
    return results
"""
STANDARD = """
import onnx.backend.base, onnxruntime
DTYPES = ["float32"]
class Prepared:
    def __init__(self, model):
        self.session = onnxruntime.InferenceSession(model.SerializeToString())
    def run(self, inputs):
        return self.session.run(None, {each.name: x for each, x in zip(self.session.get_inputs(), inputs)})
def prepare(model, device):
    onnx.backend.base.Backend.prepare(model, device)  # which has ONNX check the model
    if model.graph.node[0].op_type == "Pad":
        raise onnx.backend.test.runner.BackendIsNotSupposedToImplementIt("no")
    return Prepared(model)
import onnx.backend.test.runner
"""
SOME_OPS = "onnx_[dg][el][po]*[ae][cg]e*"  # DepthToSpace and GlobalAveragePool
LACKS = 'raise RuntimeError("cannot load\\n  Unsupported operator")'
SINH_FOR_TANH = """other = type(model).FromString(model.SerializeToString().replace(b"Tanh", b"Sinh"))
    results = ReferenceEvaluator(other).run(None, inputs)"""


def _engine(project, fault="", declarations=""):
    return "onnx:" + project.write("engine.py", ENGINE.format(fault=fault, declarations=declarations))


def test_the_standard_interface_is_given_models_that_onnx_accepts(project):
    engine = "onnx:" + project.write("standard.py", STANDARD).removesuffix(".py")
    results = project.run("--backend", engine, "--op", "onnx_pad,onnx_max_unpool,onnx_gemm", "--examples", 8, status=5)
    assert "NOT CHECKED: op onnx_pad;" in results["verdict"]["line"]  # it was asked for by name
    assert results["summary"]["conforms"] == 16


@pytest.mark.parametrize(
    ("fault", "declarations", "status"),
    [
        (f'if "DepthToSpace" in kinds: {LACKS}', "", 0),
        (f'if "DepthToSpace" in kinds: {LACKS}', f"OPS = {SOME_OPS!r}", 5),
        (LACKS, "", 5),
        (f'if "DepthToSpace" in kinds and results[0].shape != x.shape: {LACKS}', "", 5),
    ],
)
def test_an_op_that_it_lacks_is_unsupported_but_raising_earns_no_pass(project, fault, declarations, status):
    project.run(
        "--backend",
        _engine(project, fault, declarations),
        "--op",
        SOME_OPS,
        "--examples",
        20,
        status=status,
    )


def test_an_op_that_is_always_refused_is_a_finding_until_it_is_accepted(project):
    engine = _engine(project, 'if "DepthToSpace" in kinds: raise KeyError("parse error")')
    arguments = "--backend", engine, "--op", SOME_OPS, "--examples", 10
    (finding,) = project.run(*arguments, status=1)["findings"]
    assert finding["kind"] == "refused" and "opconform" not in finding["script"]
    repro = subprocess.run([sys.executable, project.path / "out" / finding["repro"]], capture_output=True, text=True)
    assert "KeyError: 'parse error'" in repro.stderr
    project("accept", "out")
    assert "onnx_depth_to_space: a wrong result would have passed" in project("run", *arguments)


@pytest.mark.parametrize(
    ("error", "lacks"),
    [
        (ValueError("Failed.\nCaused by:\n  Unimplemented(Col2Im)"), True),
        (ValueError("only 4D inputs are supported"), True),
        (ValueError("index out of range\n\nStack backtrace:\n 0: unimplemented::op"), False),
        (TypeError("unsupported operand type(s) for +: 'int' and 'NoneType'"), False),
        (TypeError("'tuple' object does not support item assignment"), False),
    ],
)
def test_only_an_error_that_says_so_is_taken_for_a_lack(error, lacks):
    class Engine:
        def run(model, inputs):
            raise error

    with pytest.raises(RuntimeError) as raised:
        engine_results(Engine, parsed("(float[1] x) => (float[1] y) { y = Relu(x) }"), {"x": normal(1)})
    assert isinstance(raised.value, NotImplementedError) == lacks


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [("", "passed"), (SINH_FOR_TANH, "runtime"), (f'if "Tanh" in kinds: {LACKS}', "inconclusive")],
)
def test_verify_runs_the_export_on_the_engine(project, monkeypatch, fault, verdict):
    monkeypatch.chdir(project.path)
    onnx.save(parsed("(float[2, 30] x) => (float[2, 30] y) { s = Sin(x) y = Tanh(s) }"), "model.onnx")
    result = opconform.verify("model.onnx", "model.onnx", backend=_engine(project, fault))
    assert result["runtime"] == "onnx:engine.py"
    assert result.get("first", {}).get("kind", "inconclusive" if result["inconclusive"] else "passed") == verdict


def test_verify_survives_an_engine_that_aborts(project):
    onnx.save(parsed("(float[2, 30] x) => (float[2, 30] y) { s = Sin(x) y = Tanh(s) }"), project.path / "model.onnx")
    engine = _engine(project, 'if "Tanh" in kinds: __import__("os").abort()')
    assert "SIGABRT" in project("verify", "model.onnx", "model.onnx", "--backend", engine, status=1)
