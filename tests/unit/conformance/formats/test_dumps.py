"""Dumps that are text, or large: each is judged as it was meant, or refused with the cause."""

import io
import pickle

import numpy as np
import pytest

from opconform import assert_conforms
from opconform.conformance import cli
from opconform.conformance.core import weights
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats import dumps
from opconform.conformance.formats.dumps import Hints, read_dump
from opconform.oracle import DTYPES

CSV = "1.5,-2,300\n0,nan,-inf\n"
X = np.random.default_rng(0).standard_normal((1, 4, 9)).astype("f")


def _read(folder, content, dtype="float32", name="y.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return to_numpy(read_dump(str(folder / name), "output", Hints(DTYPES[dtype], (2, 3))))


@pytest.mark.parametrize(
    "content",
    [
        *(CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        *(CSV.replace(",", separator) for separator in (" ", "\t", ";", "\n", ", ")),
        CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        f"Layer 3\n\na,b,c\n{CSV},,\n",
        "# 2 by 3\n1.500e+00 -2.000e+00 3.000e+02\n0.000e+00 NaN -Infinity",
        '[["1.5", "-2", "300"],\n ["0", "nan", "-inf"]]',
    ],
)
def test_text_as_people_save_it(tmp_path, content):
    np.testing.assert_array_equal(_read(tmp_path, content), np.float32([[1.5, -2, 300], [0, np.nan, -np.inf]]))


def test_an_integer_keeps_every_digit(tmp_path):
    assert _read(tmp_path, f"{2**63 - 1} 3.0e0 0 0 0 -1", "int64").tolist() == [[2**63 - 1, 3, 0], [0, 0, -1]]


def _npy():
    np.save(buffer := io.BytesIO(), X)
    return buffer.getvalue()


OTHER_FORMATS = (CSV, CSV.encode("utf-16"), _npy(), pickle.dumps(X))


@pytest.mark.parametrize(
    ("content", "dtype", "name", "said"),
    [
        (",0,1,2\n0,1,2,3\n1,4,5,6", "int8", "y.csv", "holds 11 numbers.*numbered row or column"),
        ("1,2,3\n4,...,6", "int8", "y.csv", "line 2: '...' is not a number"),
        ("1,2,x\n4,5,6", "int8", "y.csv", "3 numbers after line 1"),
        *((f"1 2 3 4 5 {each}", "int8", "y.txt", f"{each} is not a value of int8") for each in (128, 1.5, "nan")),
        ("1 2 3 4 5 70000", "float16", "y.txt", "70000 is not a value of float16"),
        *((each, "int8", "y.bin", "not seem to be raw") for each in OTHER_FORMATS),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_dump_that_cannot_be_trusted_is_refused(tmp_path, content, dtype, name, said):
    with pytest.raises(UsageError, match=said):
        _read(tmp_path, content, dtype, name)


def _compare(folder, output):
    np.save(folder / "x.npy", X)
    files = ["--input", str(folder / "x.npy"), "--output", str(folder / output)]
    return cli.main(["compare", "--op", "replication_pad1d", "--params", '{"padding": [1, 0]}', *files])


@pytest.mark.parametrize(
    ("format", "mode", "status"),
    [
        ("%.9g", "edge", 0),
        ("%s", "edge", 0),
        ("%f", "edge", 2),
        ("%g", "edge", 2),
        ("%.9g", "wrap", 1),
        ("%s", "wrap", 1),
    ],
)
def test_lost_digits_are_not_the_kernel_s_fault(tmp_path, capsys, format, mode, status):
    np.savetxt(tmp_path / "y.txt", np.pad(X[0], [(0, 0), (1, 0)], mode), format)
    assert _compare(tmp_path, "y.txt") == status
    assert ("%.9g" in capsys.readouterr().err) == (status == 2)


def test_running_out_of_memory_is_one_line(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(dumps, "from_numpy", lambda array: np.empty(2**60, np.uint8))
    assert _compare(tmp_path, "x.npy") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "out of memory (Unable to allocate 1.00 EiB" in line


def test_a_resize_that_is_summed_in_parts_is_judged_in_every_part(monkeypatch):
    monkeypatch.setattr(weights, "_MOST_PRODUCTS", 1)
    x = np.random.default_rng(0).standard_normal((1, 3, 200)).astype("f")
    y = (x[..., ::2] + x[..., 1::2]) / 2
    assert_conforms("upsample_linear1d", x, result=y, output_size=[100])
    y[0, 2, 99] += 0.01
    with pytest.raises(AssertionError, match=r"output\[0, 2, 99\]"):
        assert_conforms("upsample_linear1d", x, result=y, output_size=[100])
