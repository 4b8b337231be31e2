"""The score as text."""

from opconform.reports.score import score_report


def _kernel(family, op, catches, *, faulty=True, declares=False):
    plain = {"one_path": False, "giant": False, "explained": None, "causes": ["cause"] if faulty else []}
    return plain | {"family": family, "op": op, "declares": declares, "catches": {"standard": catches}}


def _rows(*kernels):
    text = score_report({"suites": ["standard"], "not_run": {}, "kernels": {str(i): k for i, k in enumerate(kernels)}})
    cells = [[cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines()]
    return {first: rest for first, *rest in cells}


def test_the_faults_of_one_family_are_counted_by_op_and_those_of_several_by_family():
    norms = [_kernel("Norms", "a", [1, 2]), _kernel("Norms", "a", [1, None]), _kernel("Norms", "b", [None, None])]
    by_op, by_family = _rows(*norms), _rows(*norms, _kernel("Pads", "c", [3, 3]))
    assert (by_op["a"], by_op["b"]) == (["2", "1"], ["1", "0"])
    assert (by_family["Norms"], by_family["Pads"], "a" in by_family) == (["3", "1"], ["1", "1"], False)


def test_false_alarms_on_a_declared_precision_are_told_apart():
    alarms = [_kernel("Norms", "a", [1], faulty=False, declares=declares) for declares in (False, True)]
    assert _rows(*alarms)["opconform standard"][-1] == "2 (1 on declared precisions)"
