"""One module per subcommand, each with a `main(arguments)` that returns an exit status."""

from enum import IntEnum


class Exit(IntEnum):
    CONFORMS = 0
    FINDINGS = 1
    USAGE = 2
    INTERNAL = 3
    NOTHING_CHECKED = 5
    INTERRUPTED = 130
