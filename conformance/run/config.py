"""Configuration: `opconform.toml`, or `[tool.opconform]` in `pyproject.toml`. The command line overrides it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opconform.conformance.backends.capabilities import parse_domain
from opconform.conformance.core.errors import UsageError, at
from opconform.conformance.core.names import ops_matching
from opconform.conformance.core.own_ops import load_spec
from opconform.conformance.diagnose.known.files import read_divergences
from opconform.conformance.formats.schema import TABLE, VERSION, closed_object, validate
from opconform.conformance.formats.text import read_bytes, read_document
from opconform.conformance.run.settings import OPTIONS, Settings

KNOWN_FILE = "opconform-known.toml"
_SCHEMA = closed_object(
    version=VERSION,
    **{option.key: option.kind.schema for option in OPTIONS.values() if option.key},
    domain={},
    backend={},
)


def load_config(given: Path | None = None, starts: Sequence[Path] = (Path(),)) -> Settings:
    found = (each for start in starts for each in _configurations(given, start))
    path, document = next(found, (starts[0] / "opconform.toml", {}))
    with at(path):
        return _settings_from(document, path.parent)


def report_folder(given: Path | None) -> Path:
    """Returns where a run would write, even if the rest of the configuration is wrong."""
    try:
        path, document = next(_configurations(given, Path()), (Path("opconform.toml"), {}))
        return path.parent / str(validate(document, TABLE).get("out", Settings.out))
    except UsageError:
        return Settings.out


def config_file_here() -> Path | None:
    """Returns the file that configures the working directory, unless there is none or it lies above."""
    path, _ = next(_configurations(None, Path()), (None, None))
    return path if path and path.parent == Path() else None


def configured_specs(given: Path | None) -> Sequence[Path]:
    """Returns the configured spec files. It never complains, since some commands have no other use for the file."""
    try:
        path, document = next(_configurations(given, Path()), (Path(), {}))
        kind = OPTIONS["specs"].kind
        return list(kind.read(validate(validate(document, TABLE).get("specs", []), kind.schema), path.parent))
    except UsageError:
        return ()


def _configurations(given: Path | None, start: Path) -> Iterator[tuple[Path, Any]]:
    """Yields the given configuration, or else each one from `start` up to the project's root, with its path."""
    if given:
        document = read_document(given)
        with at(given):
            tools = validate(document, {**TABLE, "properties": {"tool": TABLE}}).get("tool", {})
        yield given, tools.get("opconform", document)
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
            yield from _configurations(own, start)
        elif section is not None:
            yield shared, section
        if shared.is_file() or (folder / ".git").exists():
            return


def with_keys(settings: Settings, keys: Mapping[str, Any]) -> Settings:
    """Overrides settings by keys of the configuration, as flags do. Domains and known divergences are added."""
    source = validate(dict(keys), _SCHEMA)
    given = _given_in(source, Path())
    if "profile" in given:
        given.setdefault("examples", None)
    for spec in given.get("specs", ()):
        load_spec(spec)
    domains = dict(settings.domains)
    for name, domain in _domains(source).items():
        domains[name] = [*domains.get(name, ()), *domain]
    known = [*settings.known, *(entry for path in given.get("known_files", ()) for entry in read_divergences(path))]
    settings = replace(settings, **given, domains=domains, known=known)
    return replace(settings, ops=ops_matching(settings.asked_ops or ["*"]))


def _given_in(source: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    return {name: each.kind.read(source[each.key], folder) for name, each in OPTIONS.items() if each.key in source}


def _settings_from(document: Any, folder: Path) -> Settings:
    source = validate({key.replace("-", "_"): value for key, value in validate(document, TABLE).items()}, _SCHEMA)
    given = _given_in(source, folder)
    settings = Settings(**{"out": folder / Settings.out, **given}, folder=folder, domains=_domains(source))
    for spec in settings.specs:
        load_spec(spec)
    files = settings.known_files or [path for path in [folder / KNOWN_FILE] if path.exists()]
    known = [entry for path in files for entry in read_divergences(path)]
    return replace(settings, known_files=files, known=known, ops=ops_matching(settings.asked_ops or ["*"]))


def _domains(source: Mapping[str, Any]) -> dict[str, Any]:
    with at("domain"):
        domains = {"*": parse_domain(source.get("domain", {}))}
    if not isinstance(source.get("backend", {}), Mapping):
        raise UsageError("`backend` holds a table for each backend; did you mean 'backends'?")
    for name, section in source.get("backend", {}).items():
        with at(f"backend.{name}"):
            domains[name] = parse_domain(validate(section, closed_object(domain={})).get("domain", {}))
    return domains
