"""The files that a compiler's command reads."""

import os

import pytest

from opconform.conformance.backends.includes import sources_of_command


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("cc k.c -o k.o", "k.c a.h"),
        ("cc -Iinc k.c lib.a", "k.c a.h inc/b.h inc/deep/c.def lib.a"),
        ("cc -I inc -include unused.h k.c", "k.c a.h inc/b.h inc/deep/c.def unused.h"),
        ("cc macro.c", "macro.c k.c a.h unused.h"),
        ("make -C inc", "inc/b.h inc/deep/c.def"),
    ],
)
def test_the_headers_of_a_command_are_found(tmp_path, command, found):
    files = {"k.c": '#include <stdint.h>\n # include "a.h"', "a.h": '#include <b.h>\n#include "k.c"'}
    files |= {"inc/b.h": '#include "deep/c.def"', "macro.c": "#include CHOSEN"}
    for name in (*files, "inc/deep/c.def", "unused.h", "k.o", "lib.a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(files.get(name, ""))
    sources = sources_of_command(command.split(), tmp_path, lambda path: True)
    assert {os.path.relpath(path, tmp_path) for path in sources} == set(found.split())
