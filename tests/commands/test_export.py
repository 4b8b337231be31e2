"""`opconform export`, and the way back through `compare`."""

import json
import shutil

import numpy as np
import pytest

POOL = {"kernel_size": 3, "stride": 2, "padding": 1}


def _compare(project, *arguments, status=0, params=POOL):
    return json.loads(
        project("compare", "--op", "max_pool2d", "--params", json.dumps(params), "--json", *arguments, status=status)
    )


def test_exported_vectors_come_back_and_are_judged(project):
    onnx = pytest.importorskip("onnx")
    project(
        "export",
        "--op",
        "max_pool2d",
        "--op",
        "constant_pad_nd",
        "--examples",
        20,
        "--format",
        "npz",
        "--format",
        "onnx",
        "--out",
        "v",
    )
    project("run", "--backend", "oracle", "--cases", "v/cases.json")
    assert "40 cases judged, 0 failed" in project("compare", "v", "--output", "v/npz")
    models = sorted((project.path / "v" / "onnx").glob("*/model.onnx"))
    for path in models:
        onnx.checker.check_model(path)
    assert f"{len(models)} cases judged, 0 failed" in project("compare", "v", "--output", "v/onnx")
    pool = next(path.parent / "test_data_set_0" for path in models if "pool" in path.parent.name)
    case = next(
        each for each in json.loads((project.path / "v/cases.json").read_text()) if each["id"] == pool.parent.name
    )
    dumps = ("--input", pool / "input_0.pb", "--output", pool / "output_0.pb", "--indices", pool / "output_1.pb")
    assert _compare(project, *dumps, params=case["params"])["conforms"]
    (pool / "output_1.pb").unlink()
    assert "1 have no indices" in project("compare", "v", "--output", "v/onnx")
    shutil.rmtree(pool.parent / "test_data_set_0")
    assert "1 have no output" in project("compare", "v", "--output", "v/onnx", status=1)
    victim = project.path / "v" / "npz" / "max_pool2d-0001.npz"
    with np.load(victim) as arrays:
        np.save(victim.with_suffix(".indices.npy"), arrays["indices"] + 1)
    assert "1 failed" in project("compare", "v", "--output", "v/npz", status=1)


def test_onnx_runtime_gives_the_exported_answers(project):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    ops = ("--op", "constant_pad_nd", "--op", "replication_pad2d", "--op", "max_pool2d")
    project("export", *ops, "--dtype", "uint8", "--examples", 15, "--format", "onnx", "--out", "v")
    models = sorted((project.path / "v" / "onnx").glob("*/model.onnx"))
    assert len(models) >= 20
    for path in models:
        tensors = sorted(path.parent.glob("*/*.pb"))
        input, *outputs = (onnx.numpy_helper.to_array(onnx.load_tensor(each)) for each in tensors)
        if not input.ndim:  # its known divergence pad-scalar
            continue
        got = onnxruntime.InferenceSession(path).run(None, {"input": input})
        assert [each.tolist() for each in got] == [each.tolist() for each in outputs], path


def test_products_go_out_and_come_back(project):
    onnx = pytest.importorskip("onnx")
    ops = "conv1d_backward,onnx_gemm,onnx_matmul_integer,onnx_qlinear_conv,tf_fully_connected"
    project("export", "--op", ops, "--examples", 6, "--format", "npz", "--format", "onnx", "--out", "v")
    for path in (project.path / "v" / "onnx").glob("*/model.onnx"):
        onnx.checker.check_model(path, full_check=True)
    assert "0 failed" in project("compare", "v", "--output", "v/onnx")
    (project.path / "raw").mkdir()
    for case in json.loads((project.path / "v" / "cases.json").read_text()):
        with np.load(project.path / "v" / "npz" / f"{case['id']}.npz") as arrays:
            for name in case["expected"]:
                arrays[name].tofile(project.path / "raw" / f"{case['id']}.{name}.bin")
    assert "30 cases judged, 0 failed" in project("compare", "v", "--output", "raw")
