import contextlib
import json
import os
import sys
from argparse import Namespace

from opconform.conformance.cli.options import settings_from
from opconform.conformance.core.errors import UsageError
from opconform.conformance.run.options import shape_from
from opconform.conformance.verify.load.samples import read_samples
from opconform.conformance.verify.verification import Options, verify_export
from opconform.reports.verdict import Exit
from opconform.reports.verification import refuse_to_replace, verification_report, write_verification


def main(arguments: Namespace) -> Exit:
    if len(arguments.backend or ()) > 1:
        raise UsageError("verify takes one --backend")
    if arguments.input and arguments.input_shape:
        raise UsageError("give --input or --input-shape, and not both")
    settings = settings_from(arguments, selects=False)
    samples = read_samples(arguments.input or ())
    shapes = [shape_from(text, "--input-shape") for text in arguments.input_shape or ()]
    if arguments.out:
        refuse_to_replace(arguments.out)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with contextlib.redirect_stdout(sys.stderr):  # What the user's model prints is no part of the result.
        backend = (arguments.backend or [""])[0]
        options = Options(samples, shapes, backend, arguments.max_error, arguments.signature, arguments.fix, settings)
        result = verify_export(arguments.source, arguments.export, options)
    if arguments.out:
        write_verification(result, arguments.out)
    print(json.dumps(result.document()) if arguments.json else verification_report(result, arguments.out))
    return result.status
