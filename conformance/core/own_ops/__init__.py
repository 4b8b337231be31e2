"""The files that define users' own ops. Each travels with its ops, so that any process can load it."""

from dataclasses import dataclass
from pathlib import Path

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.user_code import error_with_line, import_user_code
from opconform.oracle import OPS


class DefinitionError(UsageError):
    """A user's definition of an op is at fault, and no kernel is."""


@dataclass(frozen=True)
class SpecFile:
    path: str
    source: bytes

    @classmethod
    def read(cls, path: Path) -> "SpecFile":
        try:
            return cls(str(path.resolve()), path.read_bytes())
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}") from None

    @property
    def preload(self) -> tuple[str, ...]:
        """What a worker imports before it forks. A formula needs PyTorch, whatever the backend uses."""
        return ("opconform.conformance.tracing.definitions",) if b"formula" in self.source else ()

    def __call__(self) -> None:
        """Registers its ops, unless this process has them."""
        if any(op.spec_file == self for op in OPS.values()):
            return
        loading[self.path] = self
        try:
            import_user_code(Path(self.path), [str(Path(self.path).parent)], self.source)
        except (Exception, SystemExit) as error:
            said = error_with_line(error, self.path).removeprefix("DefinitionError: ")
            raise DefinitionError(f"{Path(self.path).name}: {said}") from None
        finally:
            del loading[self.path]


loading: dict[str, SpecFile] = {}  # the files that are being run, which on a cluster are not on the disk


def file_at(path: str) -> SpecFile:
    """Returns a definition's file. One that was typed at a prompt has no source, and so stays in its own process."""
    return loading.get(path) or (SpecFile.read(Path(path)) if Path(path).is_file() else SpecFile(path, b""))


def load_spec(path: Path) -> None:
    before = len(OPS)
    (file := SpecFile.read(path))()
    if len(OPS) == before and all(op.spec_file != file for op in OPS.values()):
        raise UsageError(f"{path} defines no op; mark a function with @spec.formula, @spec.moves or @spec.weights")


def spec_files() -> tuple[SpecFile, ...]:
    """Returns the files of the users' ops that this process has."""
    if loading:
        message = 'every worker runs this file, so it may start a backend only under `if __name__ == "__main__"`'
        raise UsageError(message)
    return tuple(dict.fromkeys(op.spec_file for op in OPS.values() if isinstance(op.spec_file, SpecFile)))
