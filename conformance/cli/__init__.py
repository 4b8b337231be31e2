"""The command line. It imports a command only to run it, so that `--help` is instant."""

import argparse
import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from opconform.conformance.cli.grammar import build_parser, folder_options
from opconform.conformance.core.errors import UsageError, unknown
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit

_REPORTING = ("run", "report", "explain")


class _Interrupt:
    """Turns a signal into KeyboardInterrupt, but ignores the echo that `timeout` and some CI runners send at once."""

    def __init__(self) -> None:
        self._last = -math.inf

    def __call__(self, *_: object) -> None:
        if time.monotonic() - self._last > 1:
            self._last = time.monotonic()
            raise KeyboardInterrupt


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    interrupt = _Interrupt()
    previous = {each: signal.signal(each, interrupt) for each in (signal.SIGINT, signal.SIGTERM)}
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parse(words)
        _load_specs(arguments)
        status = int(_command(arguments.command).main(arguments))
        sys.stdout.flush()
        return status
    except UsageError as error:
        return _complain(words, str(error))
    except MemoryError as error:
        error.__traceback__ = None  # its frames hold the arrays
        detail = f" ({error})" if str(error) else ""
        return _complain(words, f"out of memory{detail}; try smaller tensors, or a machine with more")
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.INTERRUPTED
    except OSError as error:
        return _complain(words, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:
        traceback.print_exc()
        _complain(words, "internal error; please report it with the above")
        return Exit.INTERNAL
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def _load_specs(arguments: argparse.Namespace) -> None:
    from opconform.conformance.core.own_ops import load_spec
    from opconform.conformance.run.config import configured_specs

    if arguments.command == "score" or (arguments.command == "bench" and not arguments.workloads):
        return  # they name only built-in ops
    for path in (*configured_specs(vars(arguments).get("config")), *(arguments.spec or ())):
        load_spec(path)


def _command(name: str) -> ModuleType:
    return import_module(f"opconform.conformance.cli.{name}")


def _complain(words: list[str], message: str) -> int:
    """Says why a command cannot go on, also in the report that it was to replace."""
    print(f"opconform: {one_line(message)}", file=sys.stderr)
    if words and words[0] in _REPORTING:
        try:
            arguments = _parse(words)
        except UsageError:
            arguments = folder_options(words)
        _command(words[0]).abandon(arguments, message)
    return Exit.USAGE


def _parse(argv: list[str]) -> argparse.Namespace:
    parser, commands = build_parser()
    if argv and not argv[0].startswith("-") and argv[0] not in commands:
        raise unknown("command", argv[0], commands)
    arguments, extra = parser.parse_known_args(argv)
    if extra:
        flags = [flag for action in commands[arguments.command]._actions for flag in action.option_strings]
        raise unknown("option", extra[0].partition("=")[0], flags)
    return arguments
