import json
from argparse import Namespace
from pathlib import Path

from opconform.conformance.cli.options import settings_from
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.core.names import dtype_named
from opconform.conformance.formats import limits
from opconform.conformance.formats.cases import refuse_to_replace_cases
from opconform.conformance.run.options import shape_from
from opconform.conformance.verify.audit.running import record_file, record_pytorch
from opconform.reports.audit import audit_report
from opconform.reports.verdict import Exit


def main(arguments: Namespace) -> Exit:
    settings = settings_from(arguments, selects=False)
    shapes = [shape_from(text, "--input-shape") for text in arguments.input_shape or ()]
    for shape in shapes:
        limits.check_shape(shape)
    if arguments.save:
        refuse_to_replace_cases(arguments.save, lambda case: {"layer", "values"} <= set(case.notes))
    dtype = dtype_named(arguments.dtype or "float32")
    try:
        if arguments.model.lower().endswith((".onnx", ".tflite")):
            recording = record_file(Path(arguments.model), shapes)
        else:
            recording = record_pytorch(arguments.model, shapes, dtype, arguments.channels_last)
    except UsageError:
        raise
    except Exception as error:  # from the user's model, or the framework that runs it
        raise UsageError(f"{arguments.model} does not run: {first_line(error)}") from None
    if arguments.save:
        recording.save(arguments.save)
    audit = recording._audit(settings)
    print(json.dumps(audit.document()) if arguments.json else audit_report(audit))
    return Exit.CONFORMS if audit.conforms else Exit.FINDINGS if audit.cases else Exit.INCONCLUSIVE
