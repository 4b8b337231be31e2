"""What a finding says of its cause and its region is true, and accepting it excuses that fault alone."""

import shutil

import pytest
from support.paths import ROOT
from support.project import SWAPPED

from opconform.conformance.tools.score.catalogue import CATALOGUE
from opconform.conformance.tools.score.scoring import write_kernels

SHARED = ROOT.parent / "shared" / "faults"
SPOIL = "if output.size and {}: output.flat[-1] = 12345"


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("input.flags.c_contiguous", {"strides contiguous"}),
        ("padding[1] >= 3", {"padding[1] >= 3"}),
        ("padding[0] != padding[1]", {"unequal padding entries"}),
        ("n % 2 and input.dtype == 'int32'", {"odd W", "int32"}),
        ("n % 8 == 0", {"W a multiple of 8"}),
        ("output.shape[-1] % 7 == 3", {"output W % 7 = 3"}),
        ("n * input.shape[-2] >= 300", {"C * W >= 300"}),
    ],
)
def test_a_region_is_the_fault_s_own_condition(project, where, said):
    (finding,) = project.run("--backend", project.backend(SPOIL.format(where)), status=1)["findings"]
    (failed, cases), (missed, others) = finding["region"]["inside"], finding["region"]["outside"]
    assert set(finding["where"]) - {"no empty tensor"} == said
    assert (failed > 0.9 * cases, missed, others > 100) == (True, 0, True)
    assert "each wrong element is 12345" in finding["cause"]


UNNAMED = "if output.size and output.shape[-1] % 7 == 3: output[..., -1] = 12345"
CRASH = "if padding[0] < 0: os.abort()"


@pytest.mark.parametrize(
    ("fault", "others"),
    [
        (
            UNNAMED,
            [
                "output = np.full(3, 7, input.dtype)",
                UNNAMED.replace("-1] = 1", "0] = 1"),
                f"{UNNAMED}\n{SPOIL.format('n == 9')}",
            ],
        ),
        (CRASH, ["os.abort()", f"{CRASH}\nif n > 100: os.abort()"]),
    ],
)
def test_an_accepted_fault_with_no_name_hides_no_other(project, fault, others):
    arguments = ("--backend", "kernel.py", "--examples", 300)
    project.backend(fault)
    project.run(*arguments, status=1)
    project("accept", "out")
    again = project.run(*arguments, "--seed", 1)
    assert (again["summary"]["known"] > 0, again["backends"][0]["warnings"]) == (True, [])
    for other in others:
        project.backend(other)
        project.run(*arguments, status=1)


def test_an_op_that_is_all_under_an_entry_with_no_cause_is_inconclusive(project):
    arguments = ("--backend", project.backend("output = output * 3 + 1"), "--examples", 100)
    project.run(*arguments, status=1)
    project("accept", "out")
    assert project.run(*arguments, "--seed", 1, status=5)["summary"]["findings"] == 0
    project.backend("output = output * 3 + 2")
    project.run(*arguments, status=1)


def test_a_wide_entry_of_an_earlier_release_loads_with_a_warning(project):
    shutil.copy(ROOT / "tests" / "formats" / "v1" / "known-wide.toml", project.path / "opconform-known.toml")
    assert "may hide other faults" in project("run", "--backend", project.backend(UNNAMED), "--examples", 100)


def _resize(index):
    return f"""
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {{"invalid": False, "elements": {{"max": 20_000}}}}
def upsample_nearest2d(input, *, output_size):
    for axis, size in zip((2, 3), output_size):
        o, n = np.arange(size), input.shape[axis]
        input = input.take(np.minimum({index}, n - 1).astype(int), axis)
    return input
"""


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("o * (1 / (size / n))", "reciprocal-in-double"),
        ("(o * (np.float32(n) / np.float32(size))).astype('f').astype(int) % 256", "size-wraps"),
        ("o * ((n * 256 // size) / 256)", "step = floor(f32(1 / scale if scale else in / out) * 256) / 256"),
    ],
)
def test_one_fault_is_one_finding_with_its_cause_or_none(project, index, cause):
    findings = project.run("--backend", project.write("kernel.py", _resize(index)), status=1)["findings"]
    assert [each["cause_id"] for each in findings] == [cause]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("output = np.zeros_like(output)", "result-left-zero"),
        ("if n > 5: output = np.zeros_like(output)", "written = written and in < 6"),
        ("output = output.astype('int16').astype(input.dtype) if input.dtype == 'int32' else output", "through-int16"),
        ("if output.shape[-1] > 1024: output[..., 1024:] = 0", "block-capped"),
        ("if n % 5 == 3: output = output[..., : n // 3]", "wrong-shape"),
        (f"if n % 2: {SWAPPED}", "pad-sides-swapped"),
    ],
)
def test_kinds_of_fault(project, fault, cause):
    findings = project.run("--backend", project.backend(fault), status=1)["findings"]
    assert [each["cause_id"] for each in findings] == [cause]


CEIL_MODE_IGNORED = "ceil_mode = 0; count = max(count, 1)"  # the same fault as a rule, which covers empty windows too


@pytest.mark.parametrize("fault", ["onnx.pad-reads-pairs", "onnx.ceil-mode-ignored", "extra-ceil-window"])
def test_a_fault_that_makes_some_calls_invalid_is_named(project, fault):
    (kernel,) = write_kernels(project.path / "faulty", [CATALOGUE[fault]]).values()
    findings = project.run("--backend", kernel, "--examples", 60, status=1)["findings"]
    causes = [each["cause_id"] for each in findings]
    right = {CATALOGUE[fault].causes[0], *([CEIL_MODE_IGNORED] if "ceil-mode" in fault else [])}
    assert right & set(causes)
    assert "refuses-valid" not in causes


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("pool_3x3s2_last_column", {"kernel_size 3x3", "stride 2x2", "padding 0x0", "odd W"}),
        ("pad_rank5_big_plane", {"prod(shape[-2:]) >= 65536"}),
        ("fill_lowest_float", {"a fill that is lowest"}),
    ],
)
def test_faults_from_public_bug_reports(project, name, said):
    if not SHARED.is_dir():
        pytest.skip("the re-created bugs are not beside the checkout")
    (finding,) = project.run("--backend", SHARED / f"{name}.py", status=1)["findings"]
    assert set(finding["where"]) >= said


NO_PAD_COUNTED = """
import onnxruntime
def run(model, inputs):
    for each in model.graph.node[0].attribute:
        if each.name == "count_include_pad":
            each.i = 0
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
"""


def test_a_misread_parameter_is_named_though_another_fault_shows_in_the_same_calls(project):
    """The other is ONNX Runtime's own: with SAME, it ignores the dilation."""
    engine = "onnx:" + project.write("engine.py", NO_PAD_COUNTED)
    results = project.run("--backend", engine, "--op", "onnx_average_pool", "--profile", "quick", status=1)
    assert "as-count-include-pad-false" in [each["cause_id"] for each in results["findings"]]
