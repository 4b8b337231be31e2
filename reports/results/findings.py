"""The records that describe a failure. They are plain data, so they can travel from a cluster and into JSON."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, to_builtins

from opconform.reports.verdict import State


def doc(text: str) -> Meta:
    """Describes a field, here and in the published schema."""
    return Meta(description=text)


Count = Annotated[int, Meta(ge=0)]
Pair = Annotated[list[int], Meta(min_length=2, max_length=2)]
Mark = Literal["", "read", "wrong"]
CaseDocument = Annotated[
    dict[str, Any],
    Meta(description="A case, as in a case file.", extra_json_schema={"properties": {"before": {"type": "array"}}}),
]


class Record(Struct):
    def document(self) -> dict[str, Any]:
        """Returns the record as JSON holds it. A field that is UNSET has no key."""
        return dict(to_builtins(self, enc_hook=_plain_scalar))


def _plain_scalar(value: object) -> float | str:
    """Converts a library's own subclass of float or str, such as NumPy's float64."""
    return float(value) if isinstance(value, float) else str(value)


class WrongElement(Record):
    at: str
    expected: str
    got: str
    reads: str
    origin: str
    intervals_off: Annotated[float | UnsetType | None, doc("Its distance from the legal interval, in widths.")] = UNSET


class GridCell(Record):
    text: str
    mark: Mark


class Grid(Record):
    title: str
    rows: Annotated[list[Annotated[list[GridCell], Meta(min_length=1)]], Meta(min_length=1)]


class Weight(Record):
    at: str
    measured: float
    expected: float


class WriteUp(Record, kw_only=True):
    """The description of one failing case."""

    op: str
    backend: str
    kind: str
    signature: str
    cause: Annotated[str, doc("One plain sentence.")]
    cause_id: Annotated[str, doc("A stable name, or unknown.")]
    alternatives: Annotated[list[str], doc("The ids of other causes that fit alike.")]
    confirmations: Annotated[Count, doc("The failing cases that the cause reproduced.")]
    message: str
    call: str
    elements: list[WrongElement]
    grids: list[Grid]
    weights: Annotated[list[Weight] | UnsetType, doc("The first wrong element's weights that differ.")] = UNSET
    weight_grids: Annotated[list[Grid] | UnsetType, doc("The measured weights and the right ones.")] = UNSET
    smallest: CaseDocument
    script: Annotated[str, doc("The repro.")]


class RegionEvidence(Record):
    """On each side of a region, the cases that failed and all the cases that were tried."""

    confirmed: bool
    inside: Pair
    outside: Pair


NO_REGION = RegionEvidence(False, [0, 0], [0, 0])


class Diagnosis(WriteUp, kw_only=True):
    """The failures of one op that share a cause, with the write-up of the smallest."""

    key: Annotated[str, doc("Findings of one backend and op with one key are merged.")]
    origin: Annotated[list[int | bool], doc("Where the run met its smallest failure.")]
    count: Count
    where: Annotated[list[str], doc("Its region in words.")]
    when: Annotated[dict[str, Any], doc("Its region, as a condition, if fresh cases confirmed one.")]
    region: RegionEvidence | UnsetType | None = UNSET
    dtypes: list[str]
    hint: str
    narrowest: Annotated[dict[str, Any] | UnsetType, doc("What `accept` would record.")] = UNSET
    cut: Annotated[str, doc("What its diagnosis had no time for.")] = ""
    peers: Annotated[dict[str, str], doc("What each other backend makes of the case.")]


class Finding(Diagnosis, kw_only=True):
    """A diagnosis as a run reports it."""

    id: str
    at_least: Annotated[bool, doc("The run stopped counting its failures.")]
    case: Annotated[str, Meta(pattern=r"^cases/[\w-]+\.json$")]
    repro: Annotated[str, Meta(pattern=r"^repros/[\w-]+\.py$")]


class CallVerdict(Record):
    """The verdict on one call whose results were not found wrong."""

    op: str
    call: str
    not_judged: list[str]
    conforms: bool
    verdict: State
    cause: str | UnsetType = UNSET  # why it is inconclusive
    undecided: int | UnsetType = UNSET
    noise: float | UnsetType = UNSET  # the noise in the input that it takes to explain the results


class CallFailure(Record, kw_only=True):
    """The verdict on one call whose results are wrong."""

    conforms: bool = False
    verdict: State = "failed"
    op: str
    call: str
    not_judged: list[str]
    backend: str
    kind: str
    cause: str
    cause_id: str
    alternatives: list[str]
    note: str
    message: str
    elements: list[WrongElement]
    grids: list[Grid]
    count: int | UnsetType = UNSET  # among many calls, those that failed for this cause


class VectorsVerdict(Record, kw_only=True):
    """The verdict on the outputs for a folder of exported cases."""

    conforms: bool
    verdict: State
    cause: str | UnsetType = UNSET
    summary: str
    judged: int
    missing: list[str]
    without_indices: list[str]
    findings: list[CallFailure]
