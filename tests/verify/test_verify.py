"""A model against its export: the zoo, real files of every sort, and what the command prints and writes."""

import json
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support.paths import ROOT

import opconform
from opconform.conformance.core.errors import UsageError

torch, onnx, _ = map(pytest.importorskip, ("torch", "onnx", "onnxruntime"))

import torch.nn.functional as F  # noqa: E402
from zoo import exports  # noqa: E402
from zoo import models as z  # noqa: E402
from zoo.command import command  # noqa: E402
from zoo.exports import BREAKS, attributes, built, export, exported, inputs_of  # noqa: E402
from zoo.graphs import faults, quantized  # noqa: E402

X = np.random.default_rng(0).standard_normal((1, 3, 14, 14)).astype("f")


@pytest.fixture
def verify(verify_onnx):
    def verify(source, model, inputs=(X,), **options):
        if source in z.SHAPES:
            source, inputs = built(source), inputs_of(source)
        return verify_onnx(source, model, inputs, **options)

    return verify


def net(function, **layers):
    torch.manual_seed(0)
    return z.Net(function, conv=torch.nn.Conv2d(3, 3, 3, padding=1), **layers)


def node_of(model, op, number=0):
    return [each for each in model.graph.node if each.op_type == op][number]


@pytest.mark.parametrize("factory", z.SHAPES, ids=lambda each: each.__name__)
def test_a_healthy_export_passes_in_float32_and_float16(verify, factory):
    for model in (exported(factory), exports.in_float16(exported(factory))):
        result = verify(factory, model)
        assert (faults(result), result["conforms"], result["not_reached"]) == ([], True, 0)


@pytest.mark.parametrize("broken", BREAKS, ids=str)
def test_the_first_wrong_node_and_its_cause_are_named_and_no_consequence(verify, tmp_path, broken):
    model = exported(broken.factory)
    name = broken.applied(model)
    result = verify(broken.factory, model, fix=tmp_path / "fixed.onnx")
    ((node, cause),) = faults(result)
    assert (node, result["complete"]) == (name, True)
    assert re.search(broken.said, cause)
    assert result["fix"].get("conforms", False) == bool(result["first"]["changes"])


def blocks():
    def forward(self, x):
        for block in self["blocks"]:
            x = block(x) + x
        return self["conv"](x)

    torch.manual_seed(0)
    return net(forward, blocks=torch.nn.ModuleList(torch.nn.Sequential(z.conv(3, 3), z.conv(3, 3)) for _ in range(3)))


@pytest.mark.parametrize("kept", [0, 1], ids=["the branch", "the shortcut"])
@pytest.mark.parametrize("as_identity", [False, True])
def test_a_lost_residual_is_one_fault_however_many_nodes_miss_it(verify, kept, as_identity):
    model = export(source := blocks(), [X])
    shortcuts = [each for each in model.graph.node if each.op_type == "Add" and "Relu" in each.input[0]]
    add = shortcuts[1]
    for node in [] if as_identity else model.graph.node:
        node.input[:] = [add.input[kept] if name == add.output[0] else name for name in node.input]
    add.op_type, add.input[:] = "Identity", [add.input[kept]]
    result = verify(source, model)
    ((node, cause),) = faults(result)
    assert "the source has an add" in cause
    assert (node == add.name, result["first"]["source_op"]) == (as_identity, "add")


def attention():
    def forward(self, x):
        embedding = F.interpolate(self["embedding"].weight.view(1, 3, 4, 4), x.shape[2:], mode="bicubic")
        tokens = (self["conv"](x) + embedding).flatten(2).transpose(1, 2)
        heads = (self[name](tokens).view(1, -1, 2, 4).transpose(1, 2) for name in "qkv")
        return F.scaled_dot_product_attention(*heads)

    torch.manual_seed(0)
    return net(forward, embedding=torch.nn.Embedding(3, 16), **{name: torch.nn.Linear(3, 8) for name in "qkv"})


@pytest.mark.parametrize(
    ("op", "number", "change", "said"),
    [
        ("Softmax", 0, attributes(axis=2), "axis=2"),
        ("MatMul", 2, exports.constant(1, lambda w: w[::-1]), "weights"),
        ("Add", 2, exports.constant(0, lambda bias: bias + 1), "its bias differs"),
        ("Resize", 0, attributes(cubic_coeff_a=-0.5), "cubic_coeff_a=-0.5"),
    ],
)
def test_faults_inside_attention_and_on_the_way_of_a_constant(verify, op, number, change, said):
    model = export(source := attention(), [X])
    change(model, broken := node_of(model, op, number))
    ((node, cause),) = faults(verify(source, model))
    assert node == broken.name
    assert said in cause


def test_a_resize_that_was_folded_into_a_wrong_constant(verify):
    model = export(source := attention(), [X])
    node_of(model, "Add").input[1] = "folded"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones_like(X), "folded"))
    ((node, cause),) = faults(verify(source, model))
    assert node == node_of(model, "Add").name
    assert "the source gets it from upsample_bicubic2d" in cause


@pytest.mark.parametrize("rows", [1, 20], ids=["one row", "equal rows"])
@pytest.mark.parametrize("fault", ["no bias", "alpha", "merged wrongly"])
def test_the_bias_is_blamed_only_if_it_accounts_for_the_error(verify, fault, rows):
    torch.manual_seed(0)
    x = np.tile(X.ravel()[:16], (rows, 1))
    source, broken = torch.nn.Linear(16, 12), torch.nn.Linear(16, 12, bias=fault != "no bias")
    broken.load_state_dict(source.state_dict(), strict=False)
    model = export(broken, [x])
    if fault == "alpha":
        attributes(alpha=2.0)(model, node_of(model, "Gemm"))
    if fault == "merged wrongly":
        source = torch.nn.Sequential(torch.nn.Linear(16, 16), source)
    ((_, cause),) = faults(verify(source, model, [x]))
    assert ("the bias differs" in cause) == (fault == "no bias")


def test_int8_weights_that_saturate(verify, tmp_path):
    from onnxruntime import InferenceSession
    from onnxruntime.quantization import quantize_dynamic

    source, x = torch.nn.Linear(64, 8, bias=False), abs(X).ravel()[:256].reshape(4, 64).clip(1, 1.2)
    source.weight.data.uniform_(0.9, 1)
    quantize_dynamic(export(source, [x]), path := tmp_path / "int8.onnx")
    session = InferenceSession(path)
    (got,) = session.run(None, {session.get_inputs()[0].name: x})
    if np.allclose(got, source(torch.from_numpy(x)).detach(), rtol=0.05):
        pytest.skip("this CPU's kernel does not saturate")
    ((_, cause),) = faults(verify(source, onnx.load(path), [x]))
    assert "saturates on int8 weights" in cause


def test_a_clipped_input_is_named_and_is_no_fault_of_its_reader(verify, tmp_path):
    from onnxruntime.quantization import QuantFormat, QuantType

    source = net(lambda self, x: self["conv"](x))
    options = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "reduce_range": True}
    model = export(source, [X], input_names=["x"])
    result = verify(source, quantized(model, [{"x": X.clip(-1.2, 1.2)}], tmp_path / "int8.onnx", **options))
    ((_, cause),) = faults(result)
    assert re.search("calibration does not fit.*the range of its input, -1.2.* saturates", cause)


def test_a_step_that_is_smaller_than_the_noise_is_no_fault(verify, tmp_path):
    source = net(lambda self, x: (self["conv"](x).square().mean(1) + 1e-5).rsqrt())
    model = quantized(
        export(source, [X], input_names=["x"]), [{"x": X}], tmp_path / "int8.onnx", op_types_to_quantize=["Conv"]
    )
    assert faults(verify(source, model)) == []


def test_a_fault_that_later_layers_damp_is_found_in_float16(verify):
    broken = next(each for each in BREAKS if each.factory is z.unet)
    model = exported(z.unet)
    name = broken.applied(model)
    assert verify(z.unet, exports.in_float16(model))["first"]["node"] == name


def test_independent_faults_are_listed_in_order_without_names_to_go_by(verify):
    model = exported(z.pspnet)
    for number in range(3):
        attributes(coordinate_transformation_mode="asymmetric")(model, node_of(model, "Resize", number))
    exports.constant(1, exports.one_changed)(model, node_of(model, "Conv", -1))
    for node in model.graph.node:
        node.name = ""
    result = verify(z.pspnet, model)
    assert [each["op"] for each in (result["first"], *result["later"])] == ["Resize"] * 3 + ["Conv"]


def test_the_other_exporter_a_program_and_external_data(tmp_path):
    model, inputs = built(z.super_resolution), inputs_of(z.super_resolution)
    program = torch.export.export(model, tuple(map(torch.from_numpy, inputs)))
    torch.export.save(program, tmp_path / "model.pt2")
    proto = export(program, inputs, dynamo=True)
    attributes(mode="DCR")(proto, node_of(proto, "DepthToSpace"))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    result = opconform.verify(tmp_path / "model.pt2", tmp_path / "model.onnx")
    assert (result["first"]["layer"], result["first"]["remedy"], result["later"]) == ("shuffle", "set mode=CRD", [])


@pytest.mark.parametrize("opset", [9, 10])
def test_an_old_opset_is_the_cause_and_is_raised(verify, tmp_path, opset):
    result = verify(z.unet, exported(z.unet, opset=opset), fix=tmp_path / "fixed.onnx")
    assert result["first"]["remedy"].startswith("export with opset 11 or later")
    assert (len(result["later"]), result["fix"]["conforms"]) == (1, True)
    assert verify(z.sppf, exported(z.sppf, opset=opset))["conforms"]


def test_local_functions_open_sizes_and_an_onnx_source(verify, tmp_path):
    options = {"input_names": ["x"], "dynamic_axes": {"x": {2: "h", 3: "w"}}}
    model = net(lambda m, x: m.up(m.conv(x)), up=torch.nn.Upsample(scale_factor=2, mode="bilinear"))
    proto = export(model, [X], export_modules_as_functions={torch.nn.Upsample}, **options)
    assert proto.functions
    assert verify(model, proto, [X[..., :9, :5]])["judged"] == 2
    with pytest.raises(UsageError, match="leaves open; give --input-shape"):
        verify(model, proto, ())
    onnx.save(proto, tmp_path / "source.onnx")
    (resize,) = (each for each in proto.functions[0].node if each.op_type == "Resize")
    attributes(mode="cubic")(proto, resize)
    assert verify(tmp_path / "source.onnx", proto)["first"]["remedy"] == "set mode=linear"


def test_a_size_that_tracing_has_fixed(verify):
    model = net(lambda m, x: F.interpolate(m.conv(x), [2 * int(n) for n in x.shape[2:]]))
    proto = export(model, [X], input_names=["x"], dynamic_axes={"x": {2: "h"}})
    assert "sizes=[1, 3, 18, 28]" in verify(model, proto, [X[:, :, :9]])["first"]["remedy"]


@pytest.mark.parametrize(("size", "said"), [(13, None), (14, "auto_pad=SAME_UPPER")])
def test_same_is_harmless_only_at_a_size_where_it_equals_the_pads(verify, size, said):
    model, x = net(lambda m, x: F.max_pool2d(m.conv(x), 3, 2, 1)), X[..., :size, :size]
    proto = export(model, [x])
    exports.SAME_UPPER(proto, node_of(proto, "MaxPool"))
    assert [said in cause for _, cause in faults(verify(model, proto, [x]))] == [True] * bool(said)


def test_a_difference_that_the_input_hides(verify):
    model = net(lambda m, x: m.conv(F.interpolate(x, scale_factor=2, mode="bilinear")))
    proto = export(model, [X])
    attributes(coordinate_transformation_mode="align_corners")(proto, node_of(proto, "Resize"))
    first = verify(model, proto, [np.ones_like(X)])["first"]
    assert first["cause"].endswith("this input hides the difference")
    assert first["grids"][0]["rows"] != first["grids"][1]["rows"]


def test_a_coordinate_that_rounds_across_a_boundary(verify):
    model = net(lambda m, x: F.interpolate(m.conv(x), (46, 46)))
    assert "resizing 14 to 46, a coordinate lies on the boundary" in verify(model, export(model, [X]))["first"]["cause"]


@pytest.mark.parametrize("hidden", [False, True])
def test_zeros_padded_before_a_max_pool(verify, hidden):
    source = net(lambda m, x: F.max_pool2d(x, 3, 1, 1))
    proto = export(net(lambda m, x: F.max_pool2d(F.pad(x, [1] * 4), 3, 1)), [X])
    first = verify(source, proto, [abs(X) if hidden else X])["first"]
    assert (first["op"], "hides" in first["cause"]) == ("Pad", hidden)


def test_a_fault_of_the_optimizer_shows_in_the_untouched_run(verify, monkeypatch):
    from opconform.conformance.verify.load import onnx_model

    def fusing_wrongly(provider, model, fused):
        model = onnx.load(model) if isinstance(model, str) else onnx.ModelProto.FromString(model.SerializeToString())
        for node in (each for each in model.graph.node if fused and each.op_type == "LeakyRelu"):
            attributes(alpha=0.0)(model, node)
        return run(provider, model, False)

    run = onnx_model._onnxruntime_session
    monkeypatch.setattr(onnx_model, "_onnxruntime_session", fusing_wrongly)
    first = verify(z.super_resolution, exported(z.super_resolution))["first"]
    assert (first["op"], first["kind"]) == ("LeakyRelu", "optimizer")


def test_control_flow_and_custom_ops_are_named(verify):
    model = net(lambda m, x: F.max_pool2d(m.conv(x).tanh(), 2))
    proto, helper = export(model, [X]), onnx.helper
    node = node_of(proto, "Tanh")
    branch = helper.make_graph(
        [helper.make_node("Tanh", node.input, ["t"])], "b", [], [helper.make_tensor_value_info("t", 1, None)]
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(True), "yes"))
    node.CopyFrom(helper.make_node("If", ["yes"], node.output, "choice", then_branch=branch, else_branch=branch))
    result = verify(model, proto)
    assert (result["conforms"], result["not_entered"]) == (
        True,
        [{"node": "choice", "op": "If", "reason": "control flow"}],
    )

    proto = export(model, [X])
    node_of(proto, "Tanh").domain = "mine"
    proto.opset_import.append(helper.make_opsetid("mine", 1))
    result = verify(model, proto)
    assert (result["conforms"], faults(result), result["not_reached"], result["judged"]) == (False, [], 1, 2)


@pytest.mark.parametrize("backend", ["openvino", "onnx-reference"])
def test_another_runtime(verify, backend):
    pytest.importorskip(backend.partition("-")[0])
    assert verify(z.unet, exported(z.unet), backend=backend)["conforms"]


def test_litert_in_float_and_int8(tmp_path):
    pytest.importorskip("ai_edge_litert"), pytest.importorskip("tensorflow")
    from zoo import keras_models as k

    path = tmp_path / "model.tflite"
    for factory, precision in dict.fromkeys(each[:2] for each in k.BREAKS):
        path.write_bytes(k.converted(factory, precision))
        healthy = opconform.verify(factory(), path)
        assert (faults(healthy), healthy["conforms"]) == ([], precision != "int8")
        assert healthy["precision"] == precision
        if precision == "int8":
            assert "give real ones" in healthy["inconclusive"][0]
            shapes = [(1, *each.shape[1:]) for each in factory().inputs]
            like_the_calibration = [np.random.default_rng(n).standard_normal(each) for n, each in enumerate(shapes)]
            assert opconform.verify(factory(), path, like_the_calibration)["conforms"]
    for factory, precision, operator, number, options, said in k.BREAKS:
        content, name = k.with_options(k.converted(factory, precision), operator, number, **options)
        path.write_bytes(content)
        ((node, cause),) = faults(opconform.verify(factory(), path))
        assert node == name
        assert re.search(said, cause)


WRONG_KERNEL = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False, "nan": False}
def max_pool2d(input, *, kernel_size, stride, padding):
    padded = np.pad(input, [(0, 0)] * (input.ndim - 2) + [(n, n) for n in padding])
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel_size, (-2, -1))
    return windows[..., :: stride[0], :: stride[1], :, :].max((-2, -1))
"""


def test_a_wrong_kernel_gets_a_smallest_case_and_a_repro(project):
    proto = export(net(lambda m, x: F.max_pool2d(x - 1, 3, 2, 1)), [X])
    onnx.save(proto, project.path / "model.onnx")
    kernel = project.write("kernel.py", WRONG_KERNEL)
    said = command(project, "verify", "model.onnx", "model.onnx", "--backend", kernel, "--out", "out", status=1)
    assert "kernel.py's kernel is wrong: padding counts as 0" in said
    assert (
        subprocess.run([sys.executable, "out/verify-repro.py"], cwd=project.path, capture_output=True).returncode == 1
    )


def test_the_command_and_its_page(project):
    model = exported(z.unet)
    BREAKS[8].applied(model)
    node_of(model, "Resize").name = "<script>x</script>\x1b[31m"
    onnx.save(model, project.path / "model.onnx")
    np.save(project.path / "x.npy", inputs_of(z.unet)[0].astype(float))
    arguments = (f"{ROOT}/tests/zoo/models.py:unet", "model.onnx", "--input", "x.npy", "--out", "out")
    said = command(project, "verify", *arguments, "--fix", "fixed.onnx", status=1)
    assert re.search(r"layer +grow \(upsample_bilinear2d, models.py:\d+\)", said)
    assert ("verified it: it passes" in said, "\x1b" in said) == (True, False)
    assert "<script>x" not in (project.path / "out" / "verify.html").read_text()
    assert json.loads((project.path / "out" / "verify.json").read_text())["first"]["op"] == "Resize"


@pytest.mark.parametrize(
    ("source", "export", "options", "said"),
    [
        ("model.onnx", "junk.onnx", {}, "junk.onnx cannot be read"),
        ("model.onnx", "junk.tflite", {}, "no LiteRT model"),
        ("junk.tflite", "model.onnx", {}, "give FILE.py:FACTORY"),
        ("model.onnx", "model.pt", {}, "an export is an .onnx or a .tflite file"),
        ("model.py", "model.onnx", {}, "as in model.py:build"),
        ("model.py:biuld", "model.onnx", {}, "did you mean 'build'"),
        ("model.py:build", "model.onnx", {}, r"does not run: ZeroDivisionError.*\(line 1\)"),
        ("model.onnx", "model.onnx", {"inputs": [X[0]]}, r"has the shape \[1, 3, 14, 14\], not \[3, 14, 14\]"),
        ("model.onnx", "model.onnx", {"inputs": [X, X]}, "takes 1 input"),
        ("model.onnx", "model.onnx", {"fix": "model.onnx"}, "another .onnx file"),
        ("model.onnx", "model.onnx", {"fix": "junk.onnx"}, "did not write this"),
    ],
)
def test_bad_input_is_refused_by_its_cause(project, monkeypatch, source, export, options, said):
    monkeypatch.chdir(project.path)
    onnx.save(exports.export(net(lambda m, x: m.conv(x)), [X]), "model.onnx")
    for name in ("junk.onnx", "junk.tflite", "model.py"):
        project.write(name, "def build(): 1 / 0")
    with pytest.raises((UsageError, FileExistsError), match=said):
        opconform.verify(source, export, **options)


def test_audit_goes_by_recorded_sizes_and_says_what_it_did_not_check(project):
    helper = onnx.helper
    scales = onnx.numpy_helper.from_array(np.float32([1, 1, 1, 0.7]))
    body = [helper.make_node("Constant", [], ["s"], value=scales), helper.make_node("Resize", ["a", "", "s"], ["b"])]
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    function = helper.make_function("local", "Shrink", ["a"], ["b"], body, opsets)
    ends = [[helper.make_tensor_value_info(*each)] for each in (("x", 1, [1, 1, 2, 10]), ("y", 1, None))]
    graph = helper.make_graph([helper.make_node("Shrink", ["x"], ["y"], domain="local")], "g", *ends)
    onnx.save(
        helper.make_model(graph, functions=[function], opset_imports=opsets, ir_version=10), project.path / "m.onnx"
    )
    audit = partial(command, project, "audit", "m.onnx", "--backend")
    assert "layers at risk: none" in audit("onnxruntime", "--save", "calls.json")
    saved = json.loads((project.path / "calls.json").read_text())[0]["params"]
    assert (saved.get("output_size") or saved["sizes"])[-1] == 7
    assert "NOTHING WAS CHECKED; not checked: " in audit(project.backend(), status=5)
