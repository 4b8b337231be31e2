"""Kernels in C: the starter, the digests of what is compiled, and the exported header."""

import json
import shutil
import subprocess
import sys
import time

import pytest

from opconform.conformance.core.errors import UsageError
from opconform.conformance.tools.c_header import _string

FIRST_LINE = "  const int pad_h"
# A program for a board: it calls the starter's convolution on each case of an exported header.
BOARD = """
#include <stdio.h>
#include "my_kernels.c"
#include "v/opconform_vectors.h"
#define INTEGER(name, k) (int)opconform_find(test, name)->integers[k]
#define SCALE(name, k) (double)(float)opconform_find(test, name)->reals[k]
int main(void) {
  static int8_t output[1 << 16];
  static int32_t multiplier[1 << 13], shift[1 << 13];
  int wrong = 0, without_bias = 0, by_channel = 0;
  for (const opconform_case* test = opconform_cases; test < opconform_cases + OPCONFORM_CASE_COUNT; ++test) {
    const opconform_tensor *weight = opconform_input(test, "weight"), *bias = opconform_input(test, "bias");
    const int64_t *x = test->inputs->shape, *w = weight->shape, *y = test->results->shape;
    const opconform_parameter* limits = opconform_find(test, "clamp");
    const int has_many = opconform_find(test, "weight_scale")->count > 1;
    for (int o = 0; o < w[0]; ++o) {
      int exponent;
      const double real = SCALE("input_scale", 0) * SCALE("weight_scale", o * has_many) / SCALE("output_scale", 0);
      const int64_t bits = llround(ldexp(frexp(real, &exponent), 31));
      multiplier[o] = (int32_t)(bits >> (bits >> 31));
      shift[o] = exponent + (int)(bits >> 31);
    }
    conv2d_int8(test->inputs->data, weight->data, bias ? bias->data : NULL, output, multiplier, shift,
                x[0], x[1], x[2], x[3], y[1], y[2], y[3], w[1], w[2], w[3], INTEGER("strides", 0),
                INTEGER("strides", 1), INTEGER("dilations", 0), INTEGER("dilations", 1),
                INTEGER("input_zero_point", 0), INTEGER("output_zero_point", 0),
                limits ? clamp(limits->integers[0], -128, 127) : -128,
                limits ? clamp(limits->integers[1], -128, 127) : 127);
    wrong += opconform_check(test->results, output, NULL) > 0;
    without_bias += !bias;
    by_channel += has_many;
  }
  printf("[%d, %d, %d]", wrong, without_bias, by_channel);
}"""


def _edit(project, old, new):
    source = (project.path / "my_kernels.c").read_text()
    assert old in source
    project.write("my_kernels.c", source.replace(old, new))


@pytest.mark.parametrize("index", ["batch * height * width * channels", "-1"])
def test_a_stray_read_crashes_though_its_value_is_not_used(project, index):
    project("init", "--c")
    _edit(project, FIRST_LINE, f"  volatile int8_t lane = input[{index}]; (void)lane;\n{FIRST_LINE}")
    input = {"dtype": "int8", "shape": [1, 1, 1, 1], "data": [3]}
    params = {"ksize": [1, 1], "strides": [1, 1], "padding": "VALID"}
    case = project.write("case.json", {"op": "tf_avg_pool", "params": params, "inputs": {"input": input}})
    assert [each["kind"] for each in project.run("--cases", case, status=1)["findings"]] == ["crash"]


def test_a_misnamed_function_is_one_finding_and_one_build(project, monkeypatch):
    project("init", "--c")
    _edit(project, "avg_pool_int8", "avgpool_int8")
    project.write("counting.sh", 'echo "$@" >> commands; exec cc "$@"')
    monkeypatch.setenv("CC", "sh counting.sh")
    assert len(project.run("--op", "tf_avg_pool", "--examples", 3, status=1)["findings"]) == 1
    assert (project.path / "commands").read_text().count("-shared") == 1


def test_an_edited_header_or_flag_is_other_code_and_is_built(project, monkeypatch):
    project("init", "--c")
    _edit(project, "#include <stdint.h>", '#include <stdint.h>\n#include "tuning.h"')
    _edit(project, "/ count;", "/ count + BIAS;")
    for shard, bias, flags, status in ((1, 0, "-O1", 0), (2, 9, "-O0", 1)):
        project.write("tuning.h", f"#define BIAS {bias}")
        monkeypatch.setenv("CFLAGS", flags)
        time.sleep(0.05)  # a file that is newer than its worker counts as built by it
        project.run("--op", "tf_avg_pool", "--examples", 6, "--shard", f"{shard}/2", out=f"s{shard}", status=status)
    said = project("report", "s1", "s2", "--out", "out", status=2)
    assert "tuning.h" in said
    assert "the flags of my_kernels.c" in said


def test_a_kept_build_is_not_used_once_a_header_changes(project):
    project("init", "--c")
    project.write("my_kernels.c", '#include "answer.h"\nint answer(void) { return ANSWER; }')
    for answer in (1, 2):
        project.write("answer.h", f"#define ANSWER {answer}")
        script = "import my_kernels; raise SystemExit(10 + my_kernels._LIBRARY.answer())"
        assert subprocess.run([sys.executable, "-c", script], cwd=project.path, check=False).returncode == 10 + answer


def test_any_text_is_the_same_text_in_c(tmp_path):
    texts = ["what??/", "\U0001f600", "x\x1b1", 'é"\\', "*/ \n\t%s", ""]
    lines = "".join(f"puts({_string(each)});" for each in texts)
    (tmp_path / "t.c").write_text(f"#include <stdio.h>\nint main(void) {{ {lines} return 0; }}\n")
    subprocess.run(["cc", "-std=c99", "-pedantic-errors", "t.c", "-o", "t"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "t").decode() == "".join(f"{each}\n" for each in texts)
    with pytest.raises(UsageError, match="null character"):
        _string("a\0b")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
class TestC:
    def test_the_starter_passes_and_its_faults_show(self, project):
        (project.path / "opconform.toml").unlink()
        project("init", "--c")
        assert project.run("--examples", 150)["summary"]["conforms"] == 300
        source = (project.path / "my_kernels.c").read_text()
        project.write("my_kernels.c", source.rstrip()[:-1] + "*output = 0; }")
        findings = project.run("--op", "tf_conv2d", "--examples", 20, status=1)["findings"]
        assert [each["kind"] for each in findings] == ["overrun"]
        project.write("my_kernels.c", "int broken(")
        assert "my_kernels.c:1" in project("run", status=2)

    def test_the_header_checks_results_without_python(self, project):
        ops = "tf_avg_pool,onnx_max_pool,onnx_resize,constant_pad_nd,replication_pad1d_backward"
        ops += ",onnx_qlinear_matmul,linear"
        project("export", "--op", ops, "--examples", 12, "--format", "c", "--out", "v")
        main = """
#include <stdio.h>
#include "v/opconform_vectors.h"
int main(void) {
  static unsigned char spoilt[1 << 18];
  size_t wrong = 0, caught = 0, unchecked = 0;
  for (int k = 0; k < OPCONFORM_CASE_COUNT; ++k) {
    const opconform_tensor* result = opconform_cases[k].results;
    wrong += opconform_check(result, result->data, &unchecked);
    memcpy(spoilt, result->data, result->count * (size_t)result->size);
    for (size_t at = 0; at < result->count; ++at) spoilt[(at + 1) * (size_t)result->size - 1] ^= 0x40;
    caught += opconform_check(result, spoilt, NULL) > 0;
  }
  printf("[%d, %d, %d]", (int)wrong, (int)caught, (int)opconform_find(opconform_cases, "padding")->count);
}"""
        build = [
            "cc",
            "-std=c99",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            project.write("main.c", main),
            "-o",
            "main",
        ]
        subprocess.run(build, cwd=project.path, check=True)
        cases = json.loads((project.path / "v" / "cases.json").read_text())
        wrong, caught, pads = json.loads(subprocess.check_output(project.path / "main"))
        assert (wrong, pads) == (0, len(cases[0]["params"]["padding"]))
        assert caught >= 0.9 * sum(0 not in next(iter(each["expected"].values()))["shape"] for each in cases)

    def test_the_starter_s_convolution_runs_on_the_header_s_cases(self, project):
        project("init", "--c")
        project("export", "--op", "tf_conv2d", "--dtype", "int8", "--examples", 30, "--format", "c", "--out", "v")
        flags = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"
        subprocess.run(
            ["cc", *flags, project.write("main.c", BOARD), "-o", "main", "-lm"], cwd=project.path, check=True
        )
        wrong, without_bias, by_channel = json.loads(subprocess.check_output(project.path / "main"))
        assert (wrong, 0 < without_bias < 30, 0 < by_channel < 30) == (0, True, True)
