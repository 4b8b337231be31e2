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
OPS = "onnx_depth_to_space,onnx_global_average_pool"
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
        (f'if "DepthToSpace" in kinds: {LACKS}', f"OPS = {OPS.split(',')}", 5),
        (LACKS, "", 5),
        (f'if "DepthToSpace" in kinds and results[0].shape != x.shape: {LACKS}', "", 5),
    ],
)
def test_an_op_that_it_lacks_is_unsupported_but_raising_earns_no_pass(project, fault, declarations, status):
    project.run(
        "--backend",
        _engine(project, fault, declarations),
        "--op",
        "onnx_[dg][el][po]*",
        "--examples",
        20,
        status=status,
    )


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


def test_a_finding_has_a_repro_that_calls_the_engine(project):
    engine = _engine(project, "if x.shape[0] == 2: raise IndexError('oops')", 'DOMAIN["elements"] = {"max": 30}')
    (finding,) = project.run("--backend", engine, "--op", "onnx_global_average_pool", "--examples", 9, status=1)[
        "findings"
    ]
    assert finding["kind"] == "refused" and "opconform" not in finding["script"]
    repro = [sys.executable, project.path / "out" / finding["repro"]]
    assert "oops" in subprocess.run(repro, capture_output=True, text=True).stderr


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
