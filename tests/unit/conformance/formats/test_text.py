"""JSON and TOML as text."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.text import parse_document

JUNK = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 2, 2**62, 10**400, 0.5, 1e999, float("nan"), "", "nan", "0x", "int8", "sliced", "refusal"]
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["re", "im", "min", "any", "offset", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(st.text('[]{}",:=\n 1e-.aN\\', max_size=30) | st.builds(json.dumps, JUNK), st.booleans())
def test_fuzzed_text_is_read_as_the_standard_library_reads_it_or_refused(text, toml):
    try:
        expected = tomllib.loads(text) if toml else json.loads(text)
    except ValueError:
        with pytest.raises(UsageError):
            parse_document(text, toml=toml)
    else:
        assert repr(parse_document(text, toml=toml)) == repr(expected)
