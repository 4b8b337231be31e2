import json
from argparse import Namespace
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.check.attempts import Runner
from opconform.conformance.check.checking import check
from opconform.conformance.check.process import RigProcess
from opconform.conformance.check.repro import repro_files
from opconform.conformance.core.errors import UsageError
from opconform.oracle import Precision
from opconform.reports.check import REPRO, RESULT, check_report, refuse_to_replace, write_check
from opconform.reports.verdict import Exit

_FOLDER = Path("opconform-check")


def main(arguments: Namespace) -> Exit:
    for path in (arguments.reference, arguments.candidate):
        path.open("rb").close()
    if not find_spec("torch"):
        raise UsageError("check needs PyTorch; install opconform[torch]")
    if not 0 < arguments.timeout < float("inf"):
        raise UsageError(f"--timeout must be a positive number of seconds, got {arguments.timeout}")
    precision, folder = _precision(arguments.precision), arguments.out or _FOLDER
    refuse_to_replace(folder)
    with closing(RigProcess(arguments.reference, arguments.device)) as rig:
        runner = Runner(rig, arguments.candidate, precision, arguments.timeout)
        result, failed = check(runner)
        repro = repro_files(failed, runner, arguments.candidate) if failed else {}
    result.repro = str(folder / REPRO) if repro else None
    if arguments.out or repro or (folder / RESULT).exists():
        write_check(result, folder, repro)
    print(json.dumps(result.document()) if arguments.json else check_report(result))
    return result.status


def _precision(text: str) -> Precision:
    try:
        return precision_from(json.loads(text))
    except json.JSONDecodeError as error:
        raise UsageError(f'--precision must be JSON, such as {{"operands": "tf32"}}: {error}') from None
