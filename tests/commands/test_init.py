"""`opconform init`."""

import tomllib

import pytest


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


def test_init_gives_a_green_gate_and_overwrites_nothing(project):
    (project.path / "opconform.toml").unlink()
    project("init")
    assert "PASSED" in project("run", "--profile", "quick")
    project.write("my_kernels.py", "# mine")
    project("init", status=2)
    assert (project.path / "my_kernels.py").read_text() == "# mine"


def test_a_starter_for_an_op_is_no_pass_and_overwrites_nothing(project):
    project("init", "--op", "layer_norm")
    assert "layer_norm is still to be written" in project("run", "--examples", 3, status=5)
    before = (project.path / "my_kernels.py").read_text()
    project("init", "--op", "gelu", status=2)
    assert (project.path / "my_kernels.py").read_text() == before


def test_an_example_pair_is_not_written_beside_half_of_one(project):
    project.write("candidate.py", "# mine")
    assert "candidate.py is here already" in project("init", "--check", status=2)
    assert (project.path / "candidate.py").read_text() == "# mine"
    assert not (project.path / "reference.py").exists()
