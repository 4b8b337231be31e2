"""The result of `check`: its record, its text and its folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any

from opconform.reports.folder import OutputFolder
from opconform.reports.ownership import refuse_to_overwrite
from opconform.reports.text import one_line, plural
from opconform.reports.verdict import STATUS, Exit, State, conclude

RESULT, REPRO, CALL = "check.json", "check-repro.py", "check-call.pt"
_FILES = {
    RESULT: rb'\A\{\s*"version": 1,\s*"conforms"',
    REPRO: rb"Written by opconform check",
    CALL: rb"check-call/data",
}
_WORDS = {"passed": "PASS", "failed": "FAIL", "inconclusive": "INCONCLUSIVE"}


@dataclass
class Tried:
    trial: str
    state: str  # "decisive", "not decisive", "not made", or a kind of failure
    reason: str = ""


@dataclass
class Failure:
    kind: str
    trial: str
    message: str
    shapes: dict[str, list[int]]  # of the inputs
    sizes: dict[str, int]  # those that are not as stated
    cause: str = ""
    inputs: dict[str, list[float]] = field(default_factory=dict)  # row-major, if they are few


@dataclass
class OtherSizes:
    sizes: dict[str, int]
    state: State
    reason: str


@dataclass
class Checked:
    device: str
    shapes: dict[str, list[int]] = field(default_factory=dict)
    evidence: int = 0  # the trials that would have shown a wrong result
    doubts: list[str] = field(default_factory=list)
    failure: Failure | None = None
    smallest: Failure | None = None
    notes: list[str] = field(default_factory=list)
    trials: list[Tried] = field(default_factory=list)
    other_sizes: list[OtherSizes] = field(default_factory=list)
    repro: str | None = None

    @property
    def state(self) -> State:
        return conclude(failures=bool(self.failure), evidence=self.evidence, doubts=self.doubts)

    @property
    def status(self) -> Exit:
        return STATUS[self.state]

    def document(self) -> dict[str, Any]:
        fields = asdict(self)
        if self.smallest:  # JSON has no word for an infinity or NaN
            pairs = self.smallest.inputs.items()
            fields["smallest"]["inputs"] = {name: [x if isfinite(x) else str(x) for x in row] for name, row in pairs}
        return {"version": 1, "conforms": self.state == "passed", "verdict": _WORDS[self.state], **fields}


def _shapes(shapes: Mapping[str, list[int]]) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "no inputs"


def _sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sizes.items())


def check_report(result: Checked) -> str:
    where = f"on {result.device}, with {_shapes(result.shapes)}"
    if failure := result.failure:
        lines = [f"FAIL: {failure.kind}, {where}", f"  On {failure.trial}: {failure.message}."]
        lines += [f"  {failure.cause}"] if failure.cause else []
    elif result.state == "passed":
        made = sum(each.state != "not made" for each in result.trials)
        decisive = sum(each.state == "decisive" for each in result.trials)
        lines = [f"PASS: {plural(made, 'trial')}, {decisive} of them sharp enough to show a wrong value, {where}"]
    else:
        lines = [f"INCONCLUSIVE: {'; '.join(result.doubts)}", f"  That is {where}."]
    if smallest := result.smallest:
        lines += ["", f"Smallest failing input: {_shapes(smallest.shapes)}"]
        lines[-1] += f" ({_sizes(smallest.sizes)})" if smallest.sizes else ""
        lines += [f"  {name} = [{', '.join(f'{x:.9g}' for x in row)}]" for name, row in smallest.inputs.items()]
        lines.append(f"  {smallest.message}.")
    if result.notes:
        lines += ["", *result.notes]
    if result.other_sizes:
        lines += ["", "At other sizes, for which the candidate need not be written:"]
        for each in result.other_sizes:
            lines.append(f"  {_sizes(each.sizes)}: {each.reason or 'right'}")
    if result.repro:
        lines += ["", f"Repro: python {result.repro}"]
    elif failure:
        lines += ["", "No repro could be saved. The same command makes the same calls again."]
    return "\n".join(map(one_line, lines))


def refuse_to_replace(folder: Path) -> None:
    refuse_to_overwrite(folder, _FILES)


def write_check(result: Checked, folder: Path, repro: Mapping[str, str | bytes]) -> None:
    files = {**repro, RESULT: json.dumps(result.document(), indent=1)}
    refuse_to_replace(folder)
    output = OutputFolder(folder, lambda name: True)
    output.write(files)
    output.remove_unedited(_FILES.keys() - files.keys())
