"""Gates a dense layer whose arithmetic, or whose loop, is of the test's choosing."""

KERNEL = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {{"invalid": False, "rank": 2, "elements": {{"max": 3000}}}}
{declarations}
def tf32(x):
    return (np.array(x).view(np.uint32) & 0xFFFFE000).view(np.float32)

@np.errstate(all="ignore")
def linear(input, weight, bias):
    whole = input.shape[1] // 8 * 8
    output = {product}
    return output if bias is None else output + bias
"""


def _findings(project, product, declarations="", status=1):
    project.write("kernel.py", KERNEL.format(product=product, declarations=declarations))
    return project.run("--backend", "kernel.py", "--examples", 60, status=status)["findings"]


def test_tf32_is_named_and_its_declaration_hides_no_lost_tail(project):
    (finding,) = _findings(project, "tf32(input) @ tf32(weight).T")
    assert finding["cause"].startswith("operands keep 10 bits (TF32)")
    declared = finding["hint"].partition("declare it: ")[2]
    assert _findings(project, "tf32(input) @ tf32(weight).T", declared, status=0) == []
    (finding,) = _findings(project, "tf32(input)[:, :whole] @ tf32(weight)[:, :whole].T", declared)
    assert finding["cause"] == "the last K % 8 terms of each sum are left out"


def test_a_fault_that_nothing_sets_apart_is_held_to_a_baseline(project):
    erratic = "input @ weight.T * np.float32(1.5 if hash((*input.shape, len(weight))) % 7 == 0 else 1)"
    (finding,) = _findings(project, erratic)
    assert (finding["cause_id"], finding["when"]) == ("unknown", {})
    assert "fixed calls that pass today" in project("accept", "out")
    assert _findings(project, erratic, status=0) == []
    # A second fault of the very same look, which leaves the entry's pinned case as it was.
    assert _findings(project, erratic.replace("== 0", "== 0 or input.shape[1] > 20"))
