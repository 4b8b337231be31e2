"""A cause is stated only if its remedy removes the error."""

import numpy as np
import pytest

torch, onnx, _ = map(pytest.importorskip, ("torch", "onnx", "onnxruntime"))

import torch.nn.functional as F  # noqa: E402
from zoo import models as z  # noqa: E402
from zoo.exports import attributes, constant, export  # noqa: E402
from zoo.graphs import faults, halved, normal, parsed, quantized  # noqa: E402

X = normal(1, 3, 12, 12)


def padded(mode):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(3, 4, 3, padding=1, padding_mode=mode)
    return z.Net(
        lambda m, x: m.last(m.norm(m.conv(x)).relu()), conv=conv, norm=torch.nn.BatchNorm2d(4), last=z.conv(4, 4)
    )


@pytest.mark.parametrize(
    ("source", "exported", "said"),
    [
        ("reflect", "zeros", "it pads with zeros, but the source has a reflection_pad2d"),
        ("zeros", "reflect", "mode=constant"),
        ("replicate", "reflect", "mode=edge"),
    ],
)
def test_a_wrong_pad_mode_is_not_blamed_on_the_normalization(verify_onnx, source, exported, said):
    ((_, cause),) = faults(verify_onnx(padded(source), export(padded(exported), [X]), [X]))
    assert said in cause


def test_a_pad_that_was_fused_into_a_pool(verify_onnx, tmp_path):
    ends = "(float[1,3,12,12] x) => (float[1,3,12,12] y) "
    source = parsed(ends + "{ p = Pad(x, pads) y = AveragePool<kernel_shape=[3,3]>(p) }", pads=[0, 0, 1, 1] * 2)
    model = parsed(ends + "{ y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) }")
    result = verify_onnx(source, model, [X], fix=tmp_path / "fixed.onnx")
    assert (result["first"]["remedy"], result["fix"]["conforms"]) == ("set count_include_pad=1", True)
    assert verify_onnx(source, model, [X], fix=tmp_path / "fixed.onnx")["fix"]["conforms"]
    onnx.save(halved(onnx.load(tmp_path / "fixed.onnx")), tmp_path / "fixed.onnx")
    with pytest.raises(FileExistsError):
        verify_onnx(source, model, [X], fix=tmp_path / "fixed.onnx")


@pytest.mark.parametrize(("op", "said"), [("Div", "it takes 1.4142"), ("Add", "it takes 1 ")])
def test_a_wrong_constant_in_an_op_that_became_many_nodes(verify_onnx, op, said):
    source = z.Net(lambda m, x: F.gelu(m.conv(x)), conv=torch.nn.Conv2d(3, 3, 3))
    model = export(source, [X])
    constant(1, lambda x: x * 1.3)(model, node := next(each for each in model.graph.node if each.op_type == op))
    ((name, cause),) = faults(verify_onnx(source, model, [X]))
    assert (name, said in cause) == (node.name, True)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_number_that_tracing_has_fixed_is_not_to_be_replaced_by_another(verify_onnx):
    source = z.Net(lambda m, x: m.conv(x) / float(x.max()), conv=torch.nn.Conv2d(3, 3, 3))
    first = verify_onnx(source, export(source, [X]), [[X * 2], [X * 3]])["first"]
    assert (first["op"], "so that tracing does not fix it" in first["remedy"]) == ("Div", True)


def test_an_op_that_goes_by_another_name_is_the_same_op(verify_onnx):
    source, other = (z.Net(lambda m, x, k=k: m.conv(x) > k, conv=torch.nn.Identity()) for k in (0.5, 0.4))
    assert faults(verify_onnx(source, export(other, [X]), [X]))[0][1] == "its constant is 0.4, but the source's is 0.5"


def test_a_normalization_in_training_mode(verify_onnx):
    text = "(float[1,3,12,12] x) => (float[1,3,12,12] y) { %s(x, one, zero, zero, one) }"
    nodes = ("y = BatchNormalization", "y, mean, variance = BatchNormalization<training_mode=1>")
    source, model = (parsed(text % each, one=np.ones(3), zero=np.zeros(3)) for each in nodes)
    assert "training_mode=1" in faults(verify_onnx(source, model, [X + 1]))[0][1]


def test_two_faults_in_one_node_have_no_single_cause(verify_onnx):
    source = z.Net(lambda m, x: m.conv(x).tanh(), conv=torch.nn.Conv2d(3, 3, 3, padding=1))
    model = export(source, [X])
    constant(1, lambda w: w[::-1])(model, model.graph.node[0])
    attributes(pads=[2, 2, 0, 0])(model, model.graph.node[0])
    ((name, cause),) = faults(verify_onnx(source, model, [X]))
    assert (name, "unknown cause" in cause) == (model.graph.node[0].name, True)


def test_a_runtime_s_fault_is_told_from_the_file_s(verify_onnx, monkeypatch):
    from onnx.reference.ops.op_conv import Conv

    def without_the_last_column(self, *args, **kwargs):
        (result,) = right(self, *args, **kwargs)
        return (result * (np.arange(result.shape[-1]) > 0).astype("f"),)

    right = Conv._run
    monkeypatch.setattr(Conv, "_run", without_the_last_column)
    source = torch.nn.Conv2d(3, 3, 3)
    first = verify_onnx(source, export(source, [X]), [X], backend="onnx-reference")["first"]
    assert (first["kind"], first["remedy"].startswith("this node of the file is right")) == ("runtime", True)


class Attention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.ModuleList(torch.nn.ModuleList(torch.nn.Linear(16, 16) for _ in "qkv") for _ in range(3))
        for _, key, _ in self.layers:
            key.bias.data *= 0.003

    def forward(self, x, keep):
        mask = torch.where(keep[:, None] > 0, 0.0, torch.finfo(torch.float32).min)
        for query, key, value in self.layers:
            x = x + (query(x) @ key(x).transpose(1, 2) / 4 + mask).softmax(-1) @ value(x)
        return x


def test_a_padded_batch_passes_in_each_precision_and_hides_no_fault(verify_onnx, tmp_path):
    inputs = [normal(2, 8, 16), np.float32([[1] * 8, [1] * 3 + [0] * 5])]
    model = export(source := Attention(), inputs)
    narrow = quantized(model, (), tmp_path / "int8.onnx", per_channel=True, reduce_range=True)
    for each in (model, halved(model), narrow):
        result = verify_onnx(source, each, inputs)
        assert (result["conforms"], any(each["departs"] for each in result["errors"])) == (True, False)
    constant(1, lambda x: x * 2)(model, node := [each for each in model.graph.node if each.op_type == "Div"][1])
    assert faults(verify_onnx(source, model, inputs)) == [(node.name, "its constant is 8, but the source's is 4")]
