"""Test vectors for kernels outside Python: written with the oracle's answers, and judged when they come back."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.arrays import numpy_type, raw, to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.assess import assess
from opconform.conformance.formats.cases import case_to, cases_text, read_cases, refuse_to_replace_cases
from opconform.conformance.formats.dumps import Hints, read_beside, read_dump
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.run.batches import Batch, Cursor
from opconform.conformance.run.settings import Settings
from opconform.conformance.tools.c_header import header
from opconform.conformance.tools.onnx_vectors import onnx_files
from opconform.oracle import Precision, Tensor
from opconform.oracle.dtypes import INT64
from opconform.reports.folder import OutputFolder
from opconform.reports.ownership import is_ours, not_ours
from opconform.reports.results.findings import CallFailure, VectorsVerdict
from opconform.reports.text import listed, plural
from opconform.reports.verdict import conclude

MANIFEST, HEADER = "cases.json", "opconform_vectors.h"
_DEFAULT_EXAMPLES, _LARGEST = 50, 5000


def vectors(settings: Settings) -> list[Case]:
    """Returns valid, contiguous cases, each with its answers and an `id`."""
    chosen = _generated(settings) if settings.cases is None else settings.cases
    numbers, found = Counter[str](), []
    for case in (case for case in chosen if case.op in settings.ops and not case.violation and not case.giant):
        numbers[case.op.name] += 1
        quantization = case.primary.quantization
        answers = {name: replace(as_tensor(each), quantization=quantization) for name, each in expected(case).items()}
        notes = {**case.notes, "id": f"{case.op.name}-{numbers[case.op.name]:04d}"}
        found.append(Case(case.op, case.params, case.inputs, expected=answers, notes=notes))
    return found


def _generated(settings: Settings) -> Iterator[Case]:
    count = settings.examples or _DEFAULT_EXAMPLES
    for op in settings.ops:
        dtypes = tuple(each for each in op.dtypes if each in settings.dtypes or not (settings.dtypes or each.quantized))
        support = replace(Support.of_everything(op, dtypes), conditions=({"elements": {"max": _LARGEST}},))
        if dtypes:
            batch = Batch(op, Stream.REGULAR, 0, count, settings.seed)
            yield from (spec.materialize() for _, spec in batch.scan(support, Cursor(), Counter()))


def write_vectors(cases: Sequence[Case], folder: Path, formats: Sequence[str]) -> Counter[str]:
    """Returns how many cases each format holds. The JSON is always written, and last: `compare` goes by it."""
    earlier = {case.notes["id"]: case for case in refuse_to_replace_cases(folder / MANIFEST, _is_exported)}
    written, files = Counter(json=len(cases)), dict[str, bytes]()
    for format in (each for each in ("npz", "onnx") if each in formats):
        for case in cases:
            own = _files_of(case, format)
            files |= own
            written[format] += bool(own)
    if "c" in formats:
        files[HEADER], written["c"] = header(cases).encode(), len(cases)
    files[MANIFEST] = cases_text(cases, whole=True).encode()

    output = OutputFolder(folder, partial(_was_exported, folder, earlier))
    # A returned result is not set aside, or `compare` would pass the oracle's answer that took its place.
    for name, content in files.items():
        if output.would_lose(name, content):
            raise not_ours(folder / name)
    output.write(files)
    return written


def _files_of(case: Case, format: str) -> dict[str, bytes]:
    stem = f"{format}/{case.notes['id']}"
    if format == "onnx":
        return {f"{stem}/{name}": content for name, content in onnx_files(case).items()}
    arrays = {name: _saveable(each) for name, each in {**case.inputs, **case.expected}.items()}
    description = {key: value for key, value in case_to(case).items() if key in ("version", "op", "params")}
    text = json.dumps(description | {"dtype": case.dtype.name})
    buffer = io.BytesIO()
    np.savez(buffer, **arrays, case=np.frombuffer(text.encode(), np.uint8))
    return {f"{stem}.npz": buffer.getvalue()}


def _was_exported(folder: Path, earlier: Mapping[str, Case], name: str) -> bool:
    """Returns whether an export wrote a file. One that holds tensors must be what the earlier manifest gives."""
    if name == MANIFEST:
        return True
    if name == HEADER or name.endswith(".onnx"):
        return is_ours(folder / name, b"opconform")
    format, entry, *_ = name.split("/")
    case = earlier.get(entry.removesuffix(".npz"))
    return case is not None and _files_of(case, format).get(name) == (folder / name).read_bytes()


def _is_exported(case: Case) -> bool:
    return bool(case.expected) and re.fullmatch(rf"{case.op.name}-\d{{4,}}", str(case.notes.get("id"))) is not None


def _saveable(tensor: Tensor) -> Any:
    """NumPy's format has no bfloat16 or float8, so those are saved as their bits."""
    is_native = numpy_type(tensor.dtype).type.__module__ == "numpy"
    return to_numpy(tensor) if is_native else raw(tensor).reshape(tensor.shape)


def judge_outputs(folder: Path, outputs: Path, precision: Precision, big_endian: bool) -> VectorsVerdict:
    """Judges the outputs that came back for exported vectors. A case with no output is never a pass."""
    cases = read_cases(folder / MANIFEST if folder.is_dir() else folder)
    if not outputs.is_dir():
        raise UsageError(f"{outputs}: no such folder")
    findings: dict[tuple[str, str], CallFailure] = {}
    missing, without_indices, decided = [], [], dict[str, bool]()
    # Outputs in ONNX's layout are due only for the cases that were exported in it.
    as_onnx = folder / "onnx" if any(outputs.glob("*/test_data_set_0")) and (folder / "onnx").is_dir() else None
    not_exported = 0
    for number, case in enumerate(cases, 1):
        name = str(case.notes.get("id", ""))
        if not re.fullmatch(r"[\w-]+", name) or case.violation:
            raise UsageError(f"{folder}: case {number} is not one that `opconform export` wrote")
        results = dict(_read_returned_results(case, outputs / name, big_endian))
        if any(each not in results for each in case.op.results if each != case.op.index_result):
            if as_onnx and not (as_onnx / name).exists():
                not_exported += 1
            else:
                missing.append(name)
            continue
        if len(results) < len(case.op.results):
            without_indices.append(name)
        verdict = assess(replace(case, expected={}), results, precision, source=name)
        decided[case.op.name] = decided.get(case.op.name, False) or verdict.conforms
        if isinstance(verdict, CallFailure):
            first = findings.setdefault((case.op.name, verdict.cause_id), verdict)
            first.count = (first.count or 0) + 1
    judged, failed = len(cases) - len(missing) - not_exported, sum(each.count or 0 for each in findings.values())
    summary = f"{plural(judged, 'case')} judged, {failed:,} failed"
    if missing:
        summary += f"; {len(missing):,} have no output: {listed(missing)}"
    if not_exported:
        summary += f"; {not_exported:,} more were not exported to ONNX, and are not judged"
    if without_indices:
        summary += f"; warning: {len(without_indices):,} have no indices, so only their values were judged"
    doubts = [f"a wrong result would have passed each case of {op} too" for op, shown in decided.items() if not shown]
    state = conclude(failures=failed + len(missing) if judged else 0, evidence=judged, doubts=doubts)
    if state == "inconclusive":
        summary = "; ".join([f"INCONCLUSIVE: {summary}", *doubts])
    return VectorsVerdict(
        conforms=state == "passed",
        verdict=state,
        cause=UNSET if state == "passed" else next((each.cause for each in findings.values()), summary),
        summary=summary,
        judged=judged,
        missing=missing,
        without_indices=without_indices,
        findings=list(findings.values()),
    )


def _read_returned_results(case: Case, stem: Path, big_endian: bool) -> Iterator[tuple[str, Tensor]]:
    archive = stem.with_suffix(".npz")
    for k, name in enumerate(case.op.results):
        hints = Hints(case.op.dtype_of(name, case.dtype), case.shape_of(name), big_endian, stated=False)
        proto = stem / "test_data_set_0" / f"output_{k}.pb"
        paths = Path(f"{stem}.{name}.npy"), Path(f"{stem}.{name}.bin"), proto
        path = next(filter(Path.is_file, paths), None)
        if path is None and archive.is_file():
            tensor = read_beside(str(archive), name, hints) if k else read_dump(str(archive), name, hints)
        else:
            tensor = read_dump(str(path), name, hints) if path else None
        if tensor:
            tensor = replace(tensor, quantization=case.primary.quantization)
            yield name, within_planes(case, tensor) if (name, path) == (case.op.index_result, proto) else tensor


def within_planes(case: Case, indices: Tensor) -> Tensor:
    """Makes ONNX's indices, which count across the whole tensor, count within each plane. Bad ones stay."""
    if (indices.shape, indices.dtype) != (case.result_shape, INT64) or not indices.count or case.op.dialect == "onnx":
        return indices
    starts = np.arange(0, case.plan.inputs, case.plan.plane)
    return replace(indices, data=(to_numpy(indices).reshape(len(starts), -1) - starts[:, None]).tobytes())
