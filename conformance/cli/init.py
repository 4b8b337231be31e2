from argparse import Namespace
from pathlib import Path

from opconform.conformance.core.errors import UsageError
from opconform.reports.verdict import Exit
from opconform.reports.write import write_atomically

_TEMPLATES = Path(__file__).with_name("templates")


def main(arguments: Namespace) -> Exit:
    if arguments.model:
        return _start_a_model(Path("my_model.py"))
    backend, config, shared = Path("my_kernels.py"), Path("opconform.toml"), Path("pyproject.toml")
    configured = config.exists() or (shared.is_file() and b"[tool.opconform" in shared.read_bytes())
    if backend.exists() and (configured or arguments.c):
        raise UsageError(
            f"{backend}{' and a configuration are' if configured else ' is'} here already; nothing was changed"
        )
    files = {backend: "c_backend", backend.with_suffix(".c"): "c"} if arguments.c else {backend: arguments.arrays}
    kernels = list(files)[-1]
    if arguments.c and kernels.exists():
        raise UsageError(f"{kernels} is here already; nothing was changed")
    for path, template in (files | ({} if configured else {config: "config"})).items():
        if not path.exists():
            write_atomically(path, (_TEMPLATES / f"{template}.txt").read_text())
            print(f"wrote {path}")
    print(f"Put your kernels in {kernels}, then run: opconform run")
    return Exit.CONFORMS


def _start_a_model(path: Path) -> Exit:
    if path.exists():
        raise UsageError(f"{path} is here already; nothing was changed")
    write_atomically(path, (_TEMPLATES / "model.txt").read_text())
    print(f"wrote {path}\nExport it with `python {path}`, then run: opconform verify {path}:build model.onnx")
    return Exit.CONFORMS
