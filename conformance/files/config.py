"""Configuration: `opconform.toml`, or `[tool.opconform]` in `pyproject.toml`. The command line overrides it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opconform.conformance.backends.declaration import parse_domain
from opconform.conformance.errors import UsageError, unknown
from opconform.conformance.files.text import at, check_version, read_bytes, read_document, table, texts, typed
from opconform.conformance.known.files import read_divergences
from opconform.conformance.names import dtype_named, ops_matching
from opconform.conformance.run.settings import PROFILES
from opconform.conformance.verdict import TRAITS

KNOWN_FILE = "opconform-known.toml"
_OUT = "opconform-report"
_SCALARS = {
    "seed": int,
    "examples": int,
    "shapes": int,
    "jobs": int,
    "profile": str,
    "strict": bool,
    "peers": bool,
    "timeout": float,
    "max_time": float,
}
_KEYS = ("version", *_SCALARS, "backends", "ops", "dtypes", "require", "known", "out", "replay", "domain", "backend")


def load_config(given: Path | None = None, starts: Sequence[Path] = (Path(),)) -> tuple[Path, dict[str, Any]]:
    """The project's folder, and the settings that its configuration makes, by their names in Settings."""
    found = (each for start in starts for each in _candidates(given, start))
    path, document = next(found, (starts[0] / "opconform.toml", {}))
    with at(path):
        return path.parent, _settings_from(document, path.parent)


def report_folder(given: Path | None) -> Path:
    """Where a run would write, even if the rest of the configuration is wrong."""
    try:
        path, document = next(_candidates(given, Path()), (Path("opconform.toml"), {}))
        return path.parent / str(table(document).get("out", _OUT))
    except UsageError:
        return Path(_OUT)


def _candidates(given: Path | None, start: Path) -> Iterator[tuple[Path, Any]]:
    """From `start` up to the project's root."""
    if given:
        document = read_document(given)
        with at(given):
            yield given, table(table(document).get("tool", {})).get("opconform", document)
        return
    for depth in range(len(start.resolve().parts)):
        folder = start.joinpath(*[".."] * depth)
        own, shared = folder / "opconform.toml", folder / "pyproject.toml"
        mentioned = shared.is_file() and b"opconform" in read_bytes(shared).replace(b"\0", b"")
        tools = read_document(shared).get("tool") if mentioned else None
        section = tools.get("opconform") if isinstance(tools, dict) else None
        if own.is_file() and section is not None:
            raise UsageError(f"both {own} and {shared} configure opconform; keep one")
        if own.is_file():
            yield from _candidates(own, start)
        elif section is not None:
            yield shared, section
        if shared.is_file() or (folder / ".git").exists():
            return


def _settings_from(document: Any, folder: Path) -> dict[str, Any]:
    source = table({key.replace("-", "_"): value for key, value in table(document).items()}, _KEYS)
    check_version(source)
    settings = {key: typed(source, key, kind) for key, kind in _SCALARS.items() if key in source}
    for key in ("examples", "shapes", "jobs", "timeout", "max_time"):
        if not 0 < settings.get(key, 1) <= 10**9:
            raise UsageError(f"{key} must be positive, and at most 10**9; got {settings[key]}")
    if settings.get("profile", "standard") not in PROFILES:
        raise unknown("profile", settings["profile"], PROFILES)
    for trait in texts(source, "require"):
        if trait not in TRAITS:
            raise unknown("trait", trait, TRAITS)
    files = [folder / name for name in texts(source, "known")] or [
        path for path in [folder / KNOWN_FILE] if path.exists()
    ]
    lists = {
        "backends": [
            str(folder / name) if name.partition("@")[0].endswith(".py") else name for name in texts(source, "backends")
        ],
        "ops": ops_matching(texts(source, "ops")),
        "asked_ops": texts(source, "ops"),
        "dtypes": [dtype_named(name) for name in texts(source, "dtypes")],
        "require": texts(source, "require"),
        "known": [entry for path in files for entry in read_divergences(path)],
        "known_files": files,
    }
    settings |= {key: value for key, value in lists.items() if value}
    settings["out"] = folder / typed(source, "out", str, _OUT)
    settings["replays"] = folder / ".opconform" if typed(source, "replay", bool, True) else None
    return settings | {"domains": _domains(source)}


def _domains(source: Mapping[str, Any]) -> dict[str, Any]:
    with at("domain"):
        domains = {"*": parse_domain(source.get("domain", {}))}
    if not isinstance(source.get("backend", {}), Mapping):
        raise UsageError("`backend` holds a table for each backend; did you mean 'backends'?")
    for name, section in source.get("backend", {}).items():
        with at(f"backend.{name}"):
            domains[name] = parse_domain(table(section, ["domain"]).get("domain", {}))
    return domains
