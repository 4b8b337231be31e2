"""Kernels in C: the starter, the digests of what is compiled, and the exported header."""

import os
import subprocess
import sys
import time
import tomllib

import pytest

from opconform.conformance.backends.includes import sources_of_command
from opconform.conformance.core.errors import UsageError
from opconform.conformance.tools.c_header import _string

FIRST_LINE = "  const int pad_h"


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
    assert len(project.run("--examples", 3, status=1)["findings"]) == 1
    assert (project.path / "commands").read_text().count("-shared") == 1


def test_an_edited_header_or_flag_is_other_code_and_is_built(project, monkeypatch):
    project("init", "--c")
    _edit(project, "#include <stdint.h>", '#include <stdint.h>\n#include "tuning.h"')
    _edit(project, "/ count;", "/ count + BIAS;")
    for shard, bias, flags, status in ((1, 0, "-O1", 0), (2, 9, "-O0", 1)):
        project.write("tuning.h", f"#define BIAS {bias}")
        monkeypatch.setenv("CFLAGS", flags)
        time.sleep(0.05)  # a file that is newer than its worker counts as built by it
        project.run("--examples", 6, "--shard", f"{shard}/2", out=f"s{shard}", status=status)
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


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("cc k.c -o k.o", "k.c a.h"),
        ("cc -Iinc k.c lib.a", "k.c a.h inc/b.h inc/deep/c.def lib.a"),
        ("cc -I inc -include unused.h k.c", "k.c a.h inc/b.h inc/deep/c.def unused.h"),
        ("cc macro.c", "macro.c k.c a.h unused.h"),
        ("make -C inc", "inc/b.h inc/deep/c.def"),
    ],
)
def test_the_headers_of_a_command_are_found(tmp_path, command, found):
    files = {"k.c": '#include <stdint.h>\n # include "a.h"', "a.h": '#include <b.h>\n#include "k.c"'}
    files |= {"inc/b.h": '#include "deep/c.def"', "macro.c": "#include CHOSEN"}
    for name in (*files, "inc/deep/c.def", "unused.h", "k.o", "lib.a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(files.get(name, ""))
    sources = sources_of_command(command.split(), tmp_path, lambda path: True)
    assert {os.path.relpath(path, tmp_path) for path in sources} == set(found.split())


def test_any_text_is_the_same_text_in_c(tmp_path):
    texts = ["what??/", "\U0001f600", "x\x1b1", 'é"\\', "*/ \n\t%s", ""]
    lines = "".join(f"puts({_string(each)});" for each in texts)
    (tmp_path / "t.c").write_text(f"#include <stdio.h>\nint main(void) {{ {lines} return 0; }}\n")
    subprocess.run(["cc", "-std=c99", "-pedantic-errors", "t.c", "-o", "t"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "t").decode() == "".join(f"{each}\n" for each in texts)
    with pytest.raises(UsageError, match="null character"):
        _string("a\0b")


@pytest.mark.parametrize(
    ("name", "text", "backends"),
    [
        ("opconform.toml", 'backends = [\n  "old.py",  # mine\n]\n', ["old.py", "my_kernels.py"]),
        ("opconform.toml", 'backends = "old.py"  # mine\n', ["old.py", "my_kernels.py"]),
        ("opconform.toml", 'backends = ["./my_kernels.py"]  # mine\n', ["./my_kernels.py"]),
        ("opconform.toml", "# mine\n[domain]\nnan = false\n", ["my_kernels.py"]),
        ("pyproject.toml", "# mine\n[tool.opconform.domain]\nnan = false\n[tool.ruff]\n", ["my_kernels.py"]),
        ("pyproject.toml", "# mine\n[tool]\nopconform.seed = 1\nopconform.jobs = 1\n", ["my_kernels.py"]),
    ],
)
def test_init_adds_its_backend_to_a_configuration(project, name, text, backends):
    (project.path / "opconform.toml").unlink()
    project.write(name, text)
    project("init")
    after = (project.path / name).read_text()
    expected = tomllib.loads(text)
    expected.get("tool", {}).get("opconform", expected)["backends"] = backends
    assert (tomllib.loads(after), "# mine" in after) == (expected, True)
