"""The inputs that a user gives: files, folders of them, or arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opconform.conformance.core.arrays import Array, to_numpy
from opconform.conformance.core.errors import UnstatedDType, UsageError
from opconform.conformance.formats.dumps import Hints, keys_in, read_dump

_SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth", ".pb")


@dataclass
class UnboundSample:
    """One sample, before it is bound to the models' inputs."""

    positional: list[Array] = field(default_factory=list)
    named: dict[str, Array] = field(default_factory=dict)
    origin: str = ""  # its file, if it came from a folder
    hints: list[str] = field(default_factory=list)  # for each positional array, its key in a file that holds no other

    def add(self, other: "UnboundSample") -> None:
        if twice := sorted(self.named.keys() & other.named.keys()):
            raise UsageError(f"--input gives {twice[0]} twice")
        self.hints += other.hints or [""] * len(other.positional)
        self.positional += other.positional
        self.named |= other.named
        self.origin = self.origin or other.origin


def read_samples(specs: Sequence[str]) -> list[UnboundSample]:
    """Reads each `--input`, which is FILE, FOLDER, NAME=FILE or NAME=FOLDER. One file joins every sample."""
    columns = [_samples_of_spec(spec) for spec in specs]
    counts = sorted({len(each) for each in columns} - {1})
    if len(counts) > 1:
        raise UsageError(f"the folders of --input hold {counts[0]} and {counts[1]} samples")
    samples = [UnboundSample() for _ in range(max(map(len, columns), default=0))]
    for number, sample in enumerate(samples):
        for column in columns:
            sample.add(column[number % len(column)])
    return samples


def _samples_of_spec(spec: str) -> list[UnboundSample]:
    is_path = Path(spec).exists() or Path(spec.rpartition(":")[0] or spec).exists() or "=" not in spec
    name, _, place = ("", "", spec) if is_path else spec.partition("=")
    if not place:
        raise UsageError(f"--input {spec}: give a file, as NAME=FILE")
    if not Path(place).is_dir():
        return [_from_file(name, place)]
    visible = sorted(each for each in Path(place).iterdir() if not each.name.startswith("."))
    files = [each for each in visible if each.suffix.lower() in _SUFFIXES]
    if not files:
        raise UsageError(f"{place}: the folder holds no .npz or .npy file")
    return [_from_file(name, str(each), each.name) for each in files]


def _from_file(name: str, place: str, origin: str = "") -> UnboundSample:
    def read(spec: str) -> Array:
        try:
            return to_numpy(read_dump(spec, name or "input", Hints()))
        except UnstatedDType:  # Only `compare` has the options that text and raw bytes need.
            raise UsageError(f"{spec}: its dtype is not stated; save it with np.save, in a dtype of NumPy") from None

    if name:
        return UnboundSample(named={name: read(place)}, origin=origin)
    keys = keys_in(Path(place))
    numbered = [f"arr_{k}" for k in range(len(keys))]  # as np.savez names the arrays that have no name
    if len(keys) == 1:
        return UnboundSample([read(place)], origin=origin, hints=keys)
    if keys and set(keys) != set(numbered):
        return UnboundSample(named={key: read(f"{place}:{key}") for key in keys}, origin=origin)
    return UnboundSample([read(f"{place}:{key}") for key in numbered] or [read(place)], origin=origin)
