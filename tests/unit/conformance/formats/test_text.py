"""JSON and TOML as text."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.junk import JUNK

from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.text import parse_document


@given(st.text('[]{}",:=\n 1e-.aN\\', max_size=30) | st.builds(json.dumps, JUNK), st.booleans())
def test_fuzzed_text_is_read_as_the_standard_library_reads_it_or_refused(text, toml):
    try:
        expected = tomllib.loads(text) if toml else json.loads(text)
    except ValueError:
        with pytest.raises(UsageError):
            parse_document(text, toml=toml)
    else:
        assert repr(parse_document(text, toml=toml)) == repr(expected)
