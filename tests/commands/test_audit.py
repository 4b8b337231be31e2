"""`opconform audit`."""

import json

import pytest
from support.paths import ROOT


def test_audit_finds_the_layers_at_risk_and_saves_them(project):
    model = (f"{ROOT}/examples/models.py:causal_decoder", "--input-shape", "1,4,3,5,5", "--dtype", "bfloat16")
    audit = json.loads(project("audit", *model, "--backend", "torch-cpu", "--save", "calls.json", "--json"))
    risky = {
        (call["layers"][0], call["call"].partition("(")[0])
        for call in audit["calls"]
        if call["backends"]["torch-cpu"]["risks"]
    }
    assert (len(audit["calls"]), risky) == (
        11,
        {("0", "replication_pad3d_backward"), ("3", "replication_pad3d_backward")},
    )
    project.run("--backend", "cuda-emulated", "--cases", "calls.json")


def test_audit_of_an_onnx_file(project):
    pytest.importorskip("onnxruntime")
    case = {
        "op": "max_pool2d",
        "params": {"kernel_size": 2},
        "inputs": {"input": {"dtype": "float32", "shape": [1, 2, 6, 6], "repeat": True, "data": [1]}},
    }
    project("export", "--cases", project.write("case.json", case), "--format", "onnx", "--out", "v")
    said = project(
        "audit", "v/onnx/max_pool2d-0001/model.onnx", "--backend", ROOT / "examples" / "buggy_pool.py", status=1
    )
    assert "AT RISK with NaN and infinities: NaN is ignored" in said
