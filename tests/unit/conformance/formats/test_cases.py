"""Case files, and the readers of every document under fuzzing."""

import json
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.junk import JUNK
from support.paths import ROOT

from opconform.conformance.api.strategies import _cases
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.known.files import divergence_from
from opconform.conformance.formats.cases import case_from, case_to, read_cases
from opconform.conformance.formats.text import read_document
from opconform.conformance.run.config import _settings_from

V1 = ROOT / "tests" / "formats" / "v1"
CASE = """{"op": "replication_pad1d", "params": {"padding": [1, 2]},
"inputs": {"input": {"dtype": "float16", "shape": [1, 3], "data": [-0.0, "nan", "-inf"]}}}"""


def _read(tmp_path, content):
    (tmp_path / "case.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(tmp_path / "case.json")


@pytest.mark.parametrize(
    "variant",
    [
        *(CASE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        CASE.replace("\n", "\r\n") + "\r\n\r\n",
        CASE.replace('"nan"', "NaN").replace('"-inf"', "-Infinity").replace("-0.0", "-0"),
        *(CASE.replace("float16", name) for name in ("fp16", "half", "torch.float16", "FLOAT16")),
        CASE.replace('"shape": [1, 3], "data": [', '"data": [[').replace('"-inf"]', '"-inf"]]'),
        f"[{CASE}]",
    ],
)
def test_files_as_people_save_them(tmp_path, variant):
    (case,) = _read(tmp_path, variant)
    assert (case.shape, case.primary.data.hex()) == ((1, 3), "0080007e00fc")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"params"', '"parms"', "unknown key 'parms'; did you mean 'params'"),
        ('"padding"', '"paddin"', "params: unknown parameter.*did you mean 'padding'"),
        ('"shape"', '"shpae"', "inputs.input: unknown key 'shpae'"),
        ("[1, 3]", "[1, 4]", "needs 4 values, got 3"),
        ("-0.0", "70000", "70000 is not a value of float16"),
        ('"dtype"', '"data": [], "dtype"', "'data' is given twice"),
        ("[1, 2]", "[-9, 2]", "breaks C3"),
        ('{"op"', '{"version": 2, "op"', "format version 2"),
        ("[1, 3]", "[1000000000, 1000000000]", "past the limit"),
        ("[1, 2]", f"[{2**62}, 0]", "past the limit"),
        ("[1, 3]", str([1] * 99), "rank of 99"),
        ("-0.0", "[" * 100_000, "nested more than 64 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_place_and_without_allocating(tmp_path, old, new, said):
    tracemalloc.start()
    with pytest.raises(UsageError, match=f"case.json: .*{said}"):
        _read(tmp_path, CASE.replace(old, new))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


@given(_cases("*", None))
def test_every_case_survives_its_file(case):
    again = case_from(json.loads(json.dumps(case_to(case))))
    assert (again.inputs, again.layouts, repr(again.params), again.repeat) == (
        case.inputs,
        case.layouts,
        repr(case.params),
        case.repeat,
    )
    assert [other.inputs for other in again.prior_calls] == [other.inputs for other in case.prior_calls]


def _damaged(data, value):
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 5)) == 5:
        return data.draw(JUNK)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = _damaged(data, value[key])
    return copy


DOCUMENTS = [
    *((case_from, each) for each in read_document(V1 / "cases.json")),
    (lambda document: _settings_from(document, V1), read_document(V1 / "opconform.toml")),
    (divergence_from, read_document(V1 / "known.toml")["divergence"][0]),
]


def test_fuzzed_documents_are_read_or_refused():
    """Each reader has to do both, since one that refused everything would never crash either."""
    outcomes = Counter()

    @settings(max_examples=1500)
    @given(st.sampled_from(DOCUMENTS), st.data())
    def fuzz(reading, data):
        reader, document = reading
        try:
            outcomes[reader, bool(reader(_damaged(data, document)))] += 1
        except UsageError:
            outcomes[reader, False] += 1

    fuzz()
    assert all(reader(document) for reader, document in DOCUMENTS)
    assert set(outcomes) == {(reader, read) for reader, _ in DOCUMENTS for read in (True, False)}
