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
