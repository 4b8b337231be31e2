"""The command line. It imports a command only to run it, so that `--help` is instant."""

import argparse
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from opconform.conformance.commands import Exit
from opconform.conformance.commands.grammar import build_parser
from opconform.conformance.errors import UsageError, unknown
from opconform.reports.text import one_line


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments = _parsed(list(sys.argv[1:] if argv is None else argv))
        status = int(import_module(f"opconform.conformance.commands.{arguments.command}").main(arguments))
        sys.stdout.flush()
        return status
    except UsageError as error:
        return _complain(str(error))
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.INTERRUPTED
    except OSError as error:
        return _complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception:
        traceback.print_exc()
        print("opconform: internal error; please report it with the above", file=sys.stderr)
        return Exit.INTERNAL
    finally:
        signal.signal(signal.SIGTERM, previous)


def _complain(message: str) -> int:
    print(f"opconform: {one_line(message)}", file=sys.stderr)
    return Exit.USAGE


def _parsed(argv: list[str]) -> argparse.Namespace:
    parser, commands = build_parser()
    if argv and not argv[0].startswith("-") and argv[0] not in commands:
        raise unknown("command", argv[0], commands)
    arguments, extra = parser.parse_known_args(argv)
    if extra:
        flags = [flag for action in commands[arguments.command]._actions for flag in action.option_strings]
        raise unknown("option", extra[0].partition("=")[0], flags)
    return arguments
