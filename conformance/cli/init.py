from argparse import Namespace
from pathlib import Path

import tomlkit

from opconform.conformance.cli.starters import rendered
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import ops_matching
from opconform.conformance.formats.text import read_text
from opconform.conformance.run.config import config_file_here
from opconform.reports.folder import write_atomically
from opconform.reports.verdict import Exit

# For each flag, the template of each file and what to do with them.
_EXAMPLES = {
    "model": (
        {Path("my_model.py"): "model"},
        "Export it with `python my_model.py`, then run: opconform verify my_model.py:build model.onnx",
    ),
    "check": (
        {Path("reference.py"): "reference", Path("candidate.py"): "candidate"},
        "Put your models in them, then run: opconform check reference.py candidate.py",
    ),
}


def main(arguments: Namespace) -> Exit:
    ops = ops_matching(name for each in arguments.op or () for name in each.split(","))
    language = "c" if arguments.c else "triton" if arguments.triton else arguments.arrays
    if example := "model" if arguments.model else "check" if arguments.check else None:
        if ops:
            raise UsageError(f"--{example} takes no --op")
        return _write_example(*_EXAMPLES[example])
    if language == "triton" and not ops:
        raise UsageError("--triton needs --op NAME; `opconform ops` lists them")
    backend, configured = Path("my_kernels.py"), config_file_here()
    if backend.exists() and (configured or arguments.c or ops):
        present = f"{backend} and a configuration are" if configured else f"{backend} is"
        raise UsageError(f"{present} here already; nothing was changed")
    files = {backend: "c_backend", backend.with_suffix(".c"): "c"} if arguments.c else {backend: language}
    if ops:
        files = {path: "op_python" if each in ("numpy", "torch") else f"op_{each}" for path, each in files.items()}
    kernels = list(files)[-1]
    if arguments.c and kernels.exists():
        raise UsageError(f"{kernels} is here already; nothing was changed")
    amended = _with_backend(configured, backend) if configured else None
    if not configured:
        files[Path("opconform.toml")] = "config"
    texts = {path: rendered(template, ops, language) for path, template in files.items()}
    for path, text in texts.items():
        if not path.exists():
            write_atomically(path, text)
            print(f"wrote {path}")
    if configured and amended:
        write_atomically(configured.resolve(), amended)
        print(f"added {backend} to the backends in {configured}")
    print(f"Put your kernels in {kernels}, then run: opconform run")
    return Exit.CONFORMS


def _with_backend(config: Path, backend: Path) -> str | None:
    """Returns the configuration with the backend added, or None if it names that backend already."""
    document = tomlkit.parse(read_text(config))
    settings = document.get("tool", {}).get("opconform", document)
    listed = settings.get("backends", []) if isinstance(settings, dict) else None
    if not isinstance(listed, str | list):
        raise UsageError(f"{config} has no list of backends to add to; nothing was changed")
    names = [listed] if isinstance(listed, str) else listed
    if any(Path(str(name)) == backend for name in names):
        return None
    names.append(str(backend))
    settings["backends"] = names
    return document.as_string()


def _write_example(files: dict[Path, str], next_step: str) -> Exit:
    if present := next((path for path in files if path.exists()), None):
        raise UsageError(f"{present} is here already; nothing was changed")
    for path, template in files.items():
        write_atomically(path, rendered(template))
        print(f"wrote {path}")
    print(next_step)
    return Exit.CONFORMS
