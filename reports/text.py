"""Users' text, made safe to show."""

import re

# Control characters, lone surrogates, line separators, and the marks that reorder text.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """With each unshowable character spelt as an escape. Line breaks and tabs stay."""
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", " ")
