"""What a run says of a kernel whose sums are off."""

import pytest

POOL = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["{dtype}"], {{"invalid": False, "elements": {{"max": 3000}}}}
{declarations}
def avg_pool1d(input, *, kernel_size, stride):
    windows = np.lib.stride_tricks.sliding_window_view(input, kernel_size[0], -1)[..., :: stride[0], :]
    return {mean}
"""


def test_a_backend_s_precision_is_hinted_at_heeded_and_reported(project):
    narrow = {"dtype": "float16", "mean": "(np.cumsum(windows, -1)[..., -1] / np.float32(kernel_size[0])).astype('e')"}
    kernel = project.write("kernel.py", POOL.format(declarations="", **narrow))
    (finding,) = project.run("--backend", kernel, "--examples", 200, status=1)["findings"]
    assert finding["cause_id"] == "sums-in-storage"
    project.write("kernel.py", POOL.format(declarations=finding["hint"].partition("declare it: ")[2], **narrow))
    said = project("run", "--backend", kernel, "--examples", 200, "--out", "out", "--verbose")
    assert "declared precision: accumulate = storage; for float16 in avg_pool1d" in said
    assert "accumulate = storage" in (project.path / "out" / "report.md").read_text()


def test_weights_that_no_model_gives_are_measured(project):
    odd = {"dtype": "float32", "mean": "windows.mean(-1) + np.float32(0.13) * windows[..., 0]", "declarations": ""}
    (finding,) = project.run("--backend", project.write("kernel.py", POOL.format(**odd)), "--examples", 120, status=1)[
        "findings"
    ]
    assert finding["cause_id"] == "unknown"
    assert finding["weights"][0]["measured"] == pytest.approx(finding["weights"][0]["expected"] + 0.13)
    assert "weighs W = 0 by 1.13 in place of 1" in finding["cause"]
    assert "*1.13*" in (project.path / "out" / "report.md").read_text()
