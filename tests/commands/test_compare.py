"""`opconform compare`, on tensors that were dumped elsewhere."""

import json

import ml_dtypes
import numpy as np
import pytest

from opconform import evaluate

X = np.random.default_rng(0).standard_normal((2, 8, 30, 30)).astype("float32")
POOL = {"kernel_size": 3, "stride": 2, "padding": 1}


def _compare(project, *arguments, status=0, params=POOL):
    return json.loads(
        project("compare", "--op", "max_pool2d", "--params", json.dumps(params), "--json", *arguments, status=status)
    )


def test_compare_reads_every_format(project):
    torch, safetensors = pytest.importorskip("torch"), pytest.importorskip("safetensors.numpy")
    tensors = dict(zip(("input", "output", "indices"), (X, *evaluate("max_pool2d", X, **POOL)), strict=True))
    np.savez(project.path / "all.npz", **tensors)
    safetensors.save_file(tensors, project.path / "all.safetensors")
    torch.save({name: torch.tensor(array) for name, array in tensors.items()}, project.path / "all.pt")
    for name in ("all.npz", "all.safetensors", "all.pt"):
        assert _compare(project, "--input", name, "--output", f"{name}:output", "--indices", name)["conforms"]
    for name in ("input", "output"):
        tensors[name].astype(ml_dtypes.bfloat16).view("u2").transpose(0, 2, 3, 1).astype(">u2").tofile(
            project.path / name
        )
    raw = ("--dtype", "bf16", "--shape", "2,30,30,8", "--layout", "nhwc", "--byte-order", "big")
    assert _compare(project, "--input", "input", "--output", "output", *raw)["conforms"]


@pytest.mark.parametrize(
    ("input", "output", "said"),
    [
        (
            X,
            evaluate("max_pool2d", np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)]), kernel_size=3, stride=2)[0],
            "padding counts as 0",
        ),
        (X, evaluate("max_pool2d", X, **POOL, ceil_mode=True)[0], "ceil_mode=True"),
        (X.transpose(0, 2, 3, 1), evaluate("max_pool2d", X, **POOL)[0].transpose(0, 2, 3, 1), "--layout nhwc"),
        (X, X[..., ::2, ::2] + 9, "no known rule"),
    ],
)
def test_compare_names_the_cause(project, input, output, said):
    np.save(project.path / "x.npy", input)
    np.save(project.path / "y.npy", output)
    assert said in _compare(project, "--input", "x.npy", "--output", "y.npy", status=1)["cause"]


def test_compare_judges_indices_that_are_beside_the_output_or_says_that_it_did_not(project):
    output, indices = evaluate("max_pool2d", X, **POOL)
    np.savez(project.path / "all.npz", input=X, output=output, indices=indices * 0)
    np.savez(project.path / "values.npz", input=X, output=output)
    assert _compare(project, "--input", "all.npz", "--output", "all.npz", status=1)["kind"] == "index"
    assert _compare(project, "--input", "all.npz", "--output", "values.npz")["not_judged"] == ["indices"]


@pytest.mark.parametrize(("input", "output"), [("int8", "uint8"), ("float32", "bfloat16"), ("float16", "int16")])
def test_compare_takes_no_dtype_for_another(project, input, output):
    for name, dtype in (("x.npy", input), ("y.npy", output)):
        np.save(project.path / name, np.zeros((1, 1, 1), getattr(ml_dtypes, dtype, dtype)))
    said = _compare(project, "--input", "x.npy", "--output", "y.npy", params={"kernel_size": 1}, status=1)
    assert said["message"] == f"output is {output}, not {input}"


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float8_e4m3fn", "bfloat16"])
def test_compare_reads_narrow_floats(project, dtype):
    onnx, x = pytest.importorskip("onnx"), X.astype(getattr(ml_dtypes, dtype))
    output = evaluate("max_pool2d", x, **POOL)[0]
    onnx.save_tensor(onnx.numpy_helper.from_array(x), project.path / "x.pb")
    np.save(project.path / "y.npy", output)
    assert _compare(project, "--input", "x.pb", "--output", "y.npy")["call"].startswith(f"max_pool2d({dtype}")


def test_compare_unpickles_nothing(project):
    class Payload:
        def __reduce__(self):
            return open, (str(project.path / "unpickled"), "w")

    np.save(project.path / "x.npy", np.array([Payload()]))
    pytest.importorskip("torch").save(Payload(), project.path / "x.pt")
    for name in ("x.npy", "x.pt"):
        assert name in project(
            "compare", "--op", "max_pool2d", "--params", json.dumps(POOL), "--input", name, "--output", name, status=2
        )
    assert not (project.path / "unpickled").exists()


def test_compare_says_when_an_output_is_right_up_to_noise(project):
    noisy = X + np.random.default_rng(1).uniform(-1e-6, 1e-6, X.shape).astype("f")
    output, indices = evaluate("max_pool2d", noisy, **POOL)
    np.savez(project.path / "all.npz", input=X, output=output, indices=indices)
    dumps = ("--input", "all.npz", "--output", "all.npz")
    assert "right up to noise of 1e-06 in the input" in _compare(project, *dumps, status=1)["cause"]
    assert _compare(project, *dumps, "--noise", "2e-6")["conforms"]
    assert not _compare(project, *dumps, "--noise", "5e-7", status=1)["conforms"]


RGB, GROWN = X[:1, :3, :8, :10].copy(), {"output_size": [13, 15]}


@pytest.mark.parametrize(
    ("op", "params", "output", "said"),
    [
        ("max_pool2d", POOL, evaluate("max_pool2d", RGB[:, ::-1], **POOL)[0], "BGR"),
        (
            "max_pool2d",
            POOL,
            evaluate("max_pool2d", RGB.reshape(1, 8, 10, 3).transpose(0, 3, 1, 2), **POOL)[0],
            "the input's memory is NHWC",
        ),
        (
            "max_pool2d",
            POOL,
            evaluate("onnx_max_pool", RGB, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")[0],
            "SAME",
        ),
        ("upsample_bilinear2d", GROWN, evaluate("upsample_bicubic2d", RGB, **GROWN), "cubic"),
        ("upsample_bilinear2d", GROWN, evaluate("upsample_nearest2d", RGB, **GROWN), "nearest"),
    ],
    ids=range(5),
)
def test_compare_knows_the_usual_slips_even_under_noise(project, op, params, output, said):
    np.savez(project.path / "all.npz", input=RGB + np.float32(1e-6), output=output)
    dumps = ("--input", "all.npz", "--output", "all.npz")
    assert said in project("compare", "--op", op, "--params", json.dumps(params), *dumps, status=1).splitlines()[0]


def test_compare_takes_a_grid_and_both_gradients(project):
    random = np.random.default_rng(1)
    tensors = [random.uniform(-1, 1, shape).astype("f") for shape in ((1, 2, 3, 3), (1, 2, 4, 5), (1, 3, 3, 2))]
    for name, array in zip(
        ("g", "x", "grid", "dx", "dgrid"), (*tensors, *evaluate("grid_sample2d_backward", *tensors)), strict=True
    ):
        np.save(project.path / name, array)
    words = ["compare", "--op", "grid_sample2d_backward", "--input", "g.npy", "--output", "dx.npy", "--json"]
    words += ["--tensor=input=x.npy", "--tensor=grid=grid.npy", "--tensor=grad_grid=dgrid.npy"]
    assert json.loads(project(*words))["not_judged"] == []
    assert (
        json.loads(project(*words, "--params", '{"align_corners": true}', status=1))["cause_id"]
        == "as-align-corners-false"
    )
    assert "needs --tensor input=FILE" in project(*words[:8], status=2)


def test_a_quantized_convolution_in_raw_files_of_three_dtypes(project):
    random = np.random.default_rng(0)
    tensors = {
        "input": random.integers(0, 256, (1, 3, 6, 5), "uint8"),
        "weight": random.integers(-128, 128, (4, 3, 2, 2), "int8"),
        "bias": random.integers(-9000, 9000, 4, "int32"),
    }
    params = {"x_scale": 0.02, "w_scale": [0.01, 0.02, 0.03, 0.04], "y_scale": 0.3, "y_zero_point": 120}
    tensors["output"] = evaluate("onnx_qlinear_conv", *tensors.values(), **params)
    for name, array in tensors.items():
        (np.moveaxis(array, 1, -1) if array.ndim > 1 else array).tofile(project.path / f"{name}.bin")
    call = "compare", "--op", "onnx_qlinear_conv", "--params", json.dumps(params), "--layout", "nhwc"
    call += "--input", "input.bin", "--dtype", "uint8", "--shape", "1,6,5,3", "--output", "output.bin"
    call += "--tensor", "weight=weight.bin"
    assert "give --shape weight=SIZES" in project(*call, status=2)
    assert "weight" in project(*call, "--shape", "wieght=4,2,2,3", status=2)
    call += "--shape", "weight=4,2,2,3", "--tensor", "bias=bias.bin"
    project(*call)
    project(*call, "--dtype", "weight=uint8", status=1)


def test_operands_and_results_are_found_in_one_file(project):
    operands = {"grad_output": X[0, 0, :5, :4], "input": X[0, 1, :5, :3], "weight": X[0, 2, :4, :3]}
    gradients = evaluate("linear_backward", *operands.values())
    results = dict(zip(("grad_input", "grad_weight", "grad_bias"), gradients, strict=True))
    for status in (0, 1):
        np.savez(project.path / "all.npz", **operands, **results | {"grad_bias": results["grad_bias"] + status})
        project("compare", "--op", "linear_backward", "--input", "all.npz", "--output", "all.npz", status=status)
