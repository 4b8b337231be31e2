"""From the configuration and the command line to settings."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import ops_matching
from opconform.conformance.diagnose.known.files import read_divergences
from opconform.conformance.formats.cases import read_cases
from opconform.conformance.run.config import load_config
from opconform.conformance.run.settings import OPTIONS, Settings


def settings_from(arguments: Namespace, *, selects: bool = True) -> Settings:
    """Returns the configuration, overridden by the command line. Without `selects`, no op or dtype is left out."""
    flags = {name: vars(arguments).get(option.destination) for name, option in OPTIONS.items()}
    given = {name: OPTIONS[name].kind.read(value, Path()) for name, value in flags.items() if value is not None}
    settings = load_config(given.get("config"))
    if "profile" in given:
        given.setdefault("examples", None)
    if {"case_files", "pinned_shapes"} <= given.keys():
        raise UsageError("give --cases or --shape, and not both")
    if "case_files" in given or not selects:
        given = {"asked_ops": (), "dtypes": (), "pinned_shapes": (), **given}
    if not selects:
        given |= {"dtypes": (), "replay": False}
    settings = replace(settings, **{"known_files": (), **given})
    return replace(
        settings,
        ops=ops_matching(settings.asked_ops or ["*"]),
        cases=[case for path in settings.case_files for case in read_cases(path)] if settings.case_files else None,
        known=[*settings.known, *(entry for path in settings.known_files for entry in read_divergences(path))],
        command=settings.as_command(),
    )
