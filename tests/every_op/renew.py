"""Renews `tests/digests.json` for some ops, or for all: `./dev digests [OP|GLOB ...]`."""

import json
import sys

from support.paths import ROOT
from test_digest import PINNED, digests
from test_edges import OPEN, intervals

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import ops_matching
from opconform.conformance.generate.streams import GENERATOR
from opconform.oracle import OPS


def renewed(pinned, ops):
    """Returns the digests with those of `ops` worked out again. It refuses new cases under an old `GENERATOR`."""
    of_ops = pinned["ops"] | {op.name: digests(op) for op in ops}
    changed = [name for name, old in pinned["ops"].items() if old["cases"] != of_ops[name]["cases"]]
    if changed and pinned["generator"] == GENERATOR:
        raise UsageError(f"the cases of {', '.join(changed)} have changed; raise GENERATOR in generate/streams.py")
    of_intervals = pinned["intervals"] | {op.name: intervals(op) for op in ops if op.name in OPEN}
    return {
        "generator": GENERATOR,
        "ops": {name: each for name, each in of_ops.items() if name in OPS},
        "intervals": {name: each for name, each in of_intervals.items() if name in OPEN},
    }


def as_text(pinned):
    """Returns JSON with a line for each op, so that a diff names those that changed."""

    def table(key):
        rows = (f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in pinned[key].items())
        return f'"{key}": {{\n' + ",\n".join(rows) + "\n}"

    return f'{{"generator": {pinned["generator"]}, {table("ops")}, {table("intervals")}}}\n'


if __name__ == "__main__":
    try:
        text = as_text(renewed(PINNED, ops_matching(sys.argv[1:] or ["*"])))
    except UsageError as error:
        sys.exit(f"digests: {error}")
    (ROOT / "tests" / "digests.json").write_text(text)
