"""`check` on legal and faulty candidates. The rig runs in this process, except where a test is about its death."""

import json
import runpy
import subprocess
import sys
from textwrap import dedent, indent

import pytest
import torch

from opconform.conformance.check import attempts
from opconform.conformance.check.attempts import Runner
from opconform.conformance.check.checking import check, judge_at
from opconform.conformance.check.process import Died, RigProcess
from opconform.conformance.check.repro import repro_files
from opconform.conformance.check.rig.rig import LocalRig
from opconform.conformance.core.errors import UsageError
from opconform.oracle import Precision
from opconform.reports.check import REPRO

HEAD = "import os, time, torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
LINEAR = "self.linear = nn.Linear(n, 24)"
NORMED = f"{LINEAR}; self.norm = nn.LayerNorm(24)"
CONV = "self.conv = nn.Conv1d(n, 4, 3); self.bn = nn.BatchNorm1d(4).eval()"
ROWS = "torch.rand(b, n)"


def source(name, forward, init="pass"):
    *steps, last = dedent(forward).strip().splitlines()
    body = indent("\n".join([*steps, f"return {last}"]), " " * 8)
    constructor = f"    def __init__(self, n):\n        super().__init__()\n        {init}\n"
    return f"{HEAD}class {name}(nn.Module):\n{constructor}    def forward(self, x, y=None):\n{body}\n"


@pytest.fixture
def runner(tmp_path):
    def make(reference, candidate, init="pass", own_init=None, inputs=ROWS, n=70, b=6, rig=LocalRig, **precision):
        functions = f"b = {b}\nn = {n}\ndef get_inputs(): return [{inputs}]\ndef get_init_inputs(): return [n]\n"
        (tmp_path / "reference.py").write_text(source("Model", reference, init) + functions)
        (tmp_path / "candidate.py").write_text(source("ModelNew", candidate, own_init or init))
        return Runner(rig(tmp_path / "reference.py", "cpu"), tmp_path / "candidate.py", Precision(**precision), 60)

    return make


ONLINE = """
    top, total = torch.full_like(x[:, :1], -1e38), 0
    for part in x.split(16, 1):
        new = torch.maximum(top, part.amax(1, True))
        top, total = new, total * torch.exp2((top - new) * 1.44269504) + (part - new).exp().sum(1, True)
    (x - top).exp() * (1 / total)
"""
FOLDED = """
    scale = self.bn.weight * (self.bn.running_var + 1e-5).rsqrt()
    F.conv1d(x, self.conv.weight * scale[:, None, None], (self.conv.bias - self.bn.running_mean) * scale + self.bn.bias)
"""
BY_HAND = "d = x - x.mean(1, True)\nd / (d.pow(2).mean(1, True) + 1e-5).sqrt()"
LEGAL = {
    "online softmax": ("e = (x - x.amax(1, True)).exp()\ne / e.sum(1, True)", ONLINE),
    "a norm by Welford's method": (BY_HAND, "v, m = torch.var_mean(x, 1, False, True)\n(x - m) * (v + 1e-5).rsqrt()"),
    "a folded batch norm": ("self.bn(self.conv(x))", FOLDED, CONV, None, "torch.rand(b, n, 9)"),
    "a sum moved into the weights": (
        "self.linear(x).sum(1) * 0.3",
        "x @ (0.3 * self.linear.weight.sum(0)) + 0.3 * self.linear.bias.sum()",
        LINEAR,
    ),
    "weights derived by the constructor": (
        "self.norm(self.linear(x) * 3)",
        "self.norm(F.linear(x, self.tripled, self.linear.bias * 3))",
        NORMED,
        f"{NORMED}; self.tripled = self.linear.weight.detach() * 3",
    ),
    "a scale folded in place": (
        "self.linear(x) * 3",
        "self.linear(x)",
        LINEAR,
        f"{LINEAR}; self.linear.weight.data *= 3; self.linear.bias.data *= 3",
    ),
    "a shift derived from constants": (
        "self.bn(self.conv(x))",
        "self.conv(x) * self.scale[:, None] + self.shift[:, None] * self.ones[:, None]",
        CONV,
        f"{CONV}; self.scale = self.bn.weight / (self.bn.running_var + 1e-5).sqrt(); self.ones = torch.ones(4);"
        "self.shift = self.bn.bias - self.bn.running_mean * self.scale",
        "torch.rand(b, n, 9)",
    ),
    "weights kept from the first call": (
        "self.linear(x)",
        "x @ vars(self).setdefault('kept', self.linear.weight.T.clone()) + self.linear.bias",
        LINEAR,
    ),
    "the same names in another order": (
        "self.other(self.linear(x))",
        "self.other(self.linear(x))",
        f"{LINEAR}; self.other = nn.Linear(24, 3)",
        f"self.other = nn.Linear(24, 3); {LINEAR}",
    ),
    "a triangular input": ("x @ y", "x.triu() @ y", "pass", None, "torch.rand(b, b).triu(), torch.rand(b, n)"),
    "a logarithm's domain": ("x.log()", "x.abs().log2() * 0.6931471805599453"),
    "a reference that works in place": ("x.relu_()", "x.clamp_(min=0)"),
    "its own dropout mask": ("F.dropout(x.tanh(), 0.25)", "x.tanh() * (torch.rand_like(x) > 0.25) / 0.75"),
    "half precision": ("x.softmax(1) * 3", "(x.float().softmax(1) * 3).to(x.dtype)", "pass", None, f"{ROWS}.half()"),
    "two results": ("x.max(1)", "x.amax(1), x.argmax(1)"),
}
UNWRITTEN = "out = torch.empty_like(x)\nout[:, :64] = x[:, :64].relu()\nout"
ONE_PASS = "m = x.mean(1, True)\n(x - m) * ((x * x).mean(1, True) - m * m + 1e-5).rsqrt()"
UNBIASED = "(x - x.mean(1, True)) * (x.var(1, keepdim=True) + 1e-5).rsqrt()"
MEAN_SQUARE = "x.pow(2).mean(1, True)"
# Each has the reference, the candidate, and what the report says.
FAULTY = {
    "a missing abs": ("x / x.abs().mean(1, True)", "x / x.mean(1, True)", "leaves out an `abs`"),
    "no maximum": ("x.softmax(1)", "x.exp() / x.exp().sum(1, True)", "subtracts no maximum"),
    "one pass": ("F.layer_norm(x, x.shape[1:])", ONE_PASS, "one-pass"),
    "eps outside": (
        f"x * ({MEAN_SQUARE} + 1e-5).rsqrt()",
        f"x / ({MEAN_SQUARE}.sqrt() + 1e-5)",
        "outside the square root",
    ),
    "the other GELU": ("F.gelu(x)", "F.gelu(x, approximate='tanh')", "other form of GELU"),
    "another eps": ("F.layer_norm(x, x.shape[1:])", "F.layer_norm(x, x.shape[1:], eps=1e-6)", "about 1e-06"),
    "n - 1 in a norm": ("F.layer_norm(x, x.shape[1:])", UNBIASED, "by n - 1"),
    "a lost NaN": ("x.relu()", "torch.where(x > 0, x, 0)", "loses a NaN"),
    "cached by its first elements": (
        "x.relu()",
        "vars(self).setdefault('kept', {}).setdefault(str(x[0, :4].tolist()), x.relu()).clone()",
        "only began the same",
    ),
    "unwritten": ("x.relu()", UNWRITTEN, "never wrote"),
    "cached": ("x.relu()", "vars(self).setdefault('kept', {}).setdefault(x.data_ptr(), x.relu())", "an earlier call"),
    "a changed input": ("x.relu()", "x.relu_()", "wrote to its input `x`"),
    "a wrong dtype": ("x.relu()", "x.relu().double()", "torch.float64"),
    "an error": ("x.relu()", "x.view(-1, 64)", "it raised RuntimeError"),
    "no dropout": ("F.dropout(x, 0.25)", "x.clone()", "one result under any seed"),
    "another share dropped": ("F.dropout(x, 0.25)", "x * (torch.rand_like(x) > 0.75) / 0.75", "another share"),
    "a dropped weight": (
        "self.norm(self.linear(x))",
        "F.layer_norm(self.linear(x), [24])",
        "norm.weight",
        NORMED,
        LINEAR,
    ),
    "half operands": ("self.linear(x)", "self.linear(x.half().float())", "tf32", LINEAR),
}


@pytest.mark.parametrize("name", LEGAL)
def test_a_legal_candidate_passes(runner, name):
    result, _ = judge_at(runner(*LEGAL[name]))
    assert result.state == "passed", (result.failure, result.doubts)
    assert not any("leaves the interval" in note for note in result.notes)


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_candidate_fails_and_its_fault_is_named(runner, name, monkeypatch):
    monkeypatch.setattr("opconform.conformance.check.sizes._MOST_ATTEMPTS", 0)
    reference, candidate, said, *inits = FAULTY[name]
    result, _ = check(runner(reference, candidate, *inits, n=7 if name == "one pass" else 70))
    assert result.state == "failed"
    assert said in json.dumps([result.failure.message, result.failure.cause, result.notes])


def test_a_declared_precision_allows_only_what_it_says(runner):
    states = [
        judge_at(runner("self.linear(x)", candidate, LINEAR, operands="bfloat16"))[0].state
        for candidate in ("self.linear(x.bfloat16().float())", "self.linear(x.roll(1, 1))")
    ]
    assert states == ["passed", "failed"]


def test_a_candidate_may_do_no_worse_than_a_reference_that_leaves_the_interval(runner):
    """The reference rounds as TF32 does, but not on the fake tensors that it is traced on."""
    hidden = "self.linear(x if type(x) is not torch.Tensor else x.half().float())"
    result, _ = judge_at(runner(hidden, "self.linear(x.half().float())", LINEAR))
    assert result.state == "passed"
    assert "The reference itself leaves the interval" in result.notes[0]
    assert judge_at(runner(hidden, "self.linear(x.bfloat16().float())", LINEAR))[0].state == "failed"


def test_a_candidate_does_not_change_the_precision_of_the_reference(runner):
    reference = "x + (torch.get_float32_matmul_precision() != 'highest')"
    try:
        result, _ = judge_at(runner(reference, "x + 0", own_init="torch.set_float32_matmul_precision('high')"))
        assert (result.state, result.notes, torch.get_float32_matmul_precision()) == ("passed", [], "high")
    finally:
        torch.set_float32_matmul_precision("highest")


def test_other_sizes_do_not_count(runner):
    result, _ = check(runner("x.relu()", "x.view(6, 70).relu()"))
    assert result.state == "passed"
    assert [each.state for each in result.other_sizes] == ["failed"] * 3


@pytest.mark.parametrize(
    ("norm", "state"),
    [(UNBIASED, "inconclusive"), (f"F.layer_norm(x, [768]) if x.shape[1] == 768 else {UNBIASED}", "passed")],
)
def test_a_fault_that_a_declaration_hides_at_the_stated_size_is_no_pass(runner, norm, state):
    reference = "self.linear(F.layer_norm(x, x.shape[1:]))"
    result, _ = check(runner(reference, f"self.linear({norm})", LINEAR, n=768, operands="bfloat16"))
    assert (result.state, "by n - 1" in "".join(result.doubts)) == (state, state != "passed")


def test_the_smallest_input_is_one_at_which_the_candidate_is_otherwise_right(runner):
    result, _ = check(runner("x.abs() * x.shape[1]", "x * 70"))
    assert result.smallest.shapes == {"x": [1, 70]}


def test_one_lost_term_of_a_long_sum_is_found(runner):
    assert judge_at(runner("x.mean(1)", "x[:, :-1].sum(1) / x.shape[1]", n=50_000, b=2))[0].state == "failed"


def test_intervals_that_hold_anything_earn_no_pass(runner):
    cancelling = "(x.tanh() + 1e9) - 1e9"
    result, _ = judge_at(runner(cancelling, cancelling))
    assert result.state == "inconclusive"
    assert "a wrong result would have passed too" in result.doubts[0]


def test_weights_that_cannot_be_paired_are_no_fault(runner):
    other = "torch.rand(1); self.dense = nn.Linear(n, 24)"
    assert judge_at(runner("self.linear(x)", "self.dense(x)", LINEAR, other))[0].state == "inconclusive"


def test_weights_that_are_joined_into_one_are_judged_at_their_initial_values(runner):
    two = f"{LINEAR}; self.gate = nn.Linear(n, 24)"
    joined = "self.both = torch.cat([torch.vstack([x.weight.T, x.bias]) for x in map(nn.Linear, [n, n], [24, 24])], 1)"
    halves = "a, b = (x @ self.both[:-1] + self.both[-1]).chunk(2, 1)"
    for candidate, state in {"a * b.tanh()": "passed", "b * a.tanh()": "failed"}.items():
        result, _ = judge_at(runner("self.linear(x) * self.gate(x).tanh()", f"{halves}\n{candidate}", two, joined))
        assert result.state == state


def test_a_large_result_is_judged_where_the_models_differ_most(runner, monkeypatch):
    monkeypatch.setattr(attempts, "_WHOLE", 100)
    monkeypatch.setattr(attempts, "_BOX", 50)
    result, _ = judge_at(runner("x.tanh()", "out = x.tanh()\nout[33, 41] += 1e-4\nout", b=64))
    assert result.failure.message.startswith("output[33, 41]")


def test_sizes_that_do_not_fit_the_machine_are_not_run(runner):
    result, _ = judge_at(runner("x.relu()", "x.relu()", n=2**24, b=2**24))
    assert result.state == "inconclusive"
    assert "GiB" in result.doubts[0]


def test_an_op_with_no_rule_is_named(runner):
    with pytest.raises(UsageError, match=r"uses aten\.lgamma, for which there is no rule"):
        check(runner("x.lgamma()", "x.lgamma()"))


def test_a_hang_ends_the_process(tmp_path):
    (tmp_path / "reference.py").write_text("import time; time.sleep(1000)")
    rig = RigProcess(tmp_path / "reference.py", "cpu")
    with pytest.raises(Died, match="no answer"):
        rig.start(seconds=0.2)
    assert not rig.is_running


def test_a_crash_is_a_failure_and_its_repro_crashes_too(project):
    project("init", "--check")
    crashing = (project.path / "candidate.py").read_text().replace("h = self", "__import__('os').abort(); h = self")
    project.write("candidate.py", crashing)
    said = json.loads(project("check", "reference.py", "candidate.py", "--json", status=1))
    assert (said["conforms"], said["failure"]["kind"]) == (False, "crash")
    assert subprocess.run([sys.executable, project.path / said["repro"]], capture_output=True).returncode == -6


def test_a_fault_of_logic_is_not_put_down_to_arithmetic(runner):
    hidden = "x.masked_fill(torch.arange(x.shape[1]) > 0, {}).softmax(1)"
    finite_mask, _ = check(runner(hidden.format("-torch.inf"), hidden.format(-1e3)))
    corrected = "(h - h.mean(0)) / (h.var(0, correction={}) + 1e-5).sqrt()"
    forward = f"h = self.linear(x)\n{corrected}"
    too_few, _ = check(runner(forward.format(0), forward.format(1), LINEAR, b=600, n=3))
    for result in (finite_mask, too_few):
        assert result.state == "failed"
        assert "--precision" not in result.failure.cause


BATCH_NORM = "self.bn = nn.BatchNorm1d(n)"
WITH_STATISTICS = """
    v, m = torch.var_mean(x, 0, correction=0)
    {}
    (x - m) * (v + 1e-5).rsqrt() * self.bn.weight + self.bn.bias
"""
UPDATES = "self.bn.running_mean.lerp_(m, {}); self.bn.running_var = 0.9 * self.bn.running_var + 0.1 * {}"


@pytest.mark.parametrize(
    ("update", "state", "said"),
    [
        (UPDATES.format(0.1, "x.var(0)"), "passed", "[]"),
        ("pass", "passed", "not seen to update `self.bn.running_mean`, `self.bn.running_var`"),
        (UPDATES.format(0.9, "x.var(0)"), "failed", "after the call, self.bn.running_mean["),
        (UPDATES.format(0.1, "v"), "failed", "divides a variance by one too many"),
    ],
)
def test_running_statistics_are_judged_if_the_candidate_keeps_them(runner, monkeypatch, update, state, said):
    monkeypatch.setattr("opconform.conformance.check.sizes._MOST_ATTEMPTS", 0)
    own = runner("self.bn(x)", WITH_STATISTICS.format(update), BATCH_NORM)
    result, _ = (check if state == "failed" else judge_at)(own)
    assert result.state == state
    assert said in str(result.failure or result.notes)


def test_an_instance_norm_keeps_the_mean_of_its_statistics(runner):
    init = "self.norm = nn.InstanceNorm1d(n, momentum=0.3, track_running_stats=True)"
    result, _ = judge_at(runner("self.norm(x)", "self.norm(x)", init, inputs="torch.rand(b, n, 9)", n=3))
    assert (result.state, result.notes) == ("passed", [])


@pytest.mark.parametrize(
    ("name", "candidate", "state"),
    [
        ("total", "self.total.add_(x.mean(0)).clone()", "passed"),
        ("total", "self.total + x.mean(0)", "failed"),
        ("kept", "self.kept + x.mean(0)", "inconclusive"),
    ],
)
def test_a_state_that_the_next_call_reads_has_to_be_kept(runner, name, candidate, state):
    init = "self.register_buffer('{}', torch.zeros(n))"
    reference = "self.total.add_(x.mean(0)).clone()"
    assert judge_at(runner(reference, candidate, init.format("total"), init.format(name)))[0].state == state


def test_the_repro_of_a_wrong_update_passes_once_that_is_mended(runner, tmp_path, monkeypatch):
    monkeypatch.setattr("opconform.conformance.check.sizes._MOST_ATTEMPTS", 0)
    own = runner("self.bn(x)", WITH_STATISTICS.format(UPDATES.format(0.1, "v")), BATCH_NORM)
    for name, content in repro_files(check(own)[1], own, tmp_path / "candidate.py").items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    monkeypatch.setattr(sys, "argv", [REPRO])
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda *_, **__: None)
    with pytest.raises(AssertionError, match=r"is \S+, not"):
        runpy.run_path(str(tmp_path / REPRO))
    (tmp_path / "candidate.py").write_text(source("ModelNew", "self.bn(x)", BATCH_NORM))
    runpy.run_path(str(tmp_path / REPRO))


PROJECTIONS = "self.qkv = nn.Linear(n, 3 * n); self.out = nn.Linear(n, n)"
PROJECTED = """
    q, k, v = self.qkv(x).chunk(3, -1)
    scores, later = q @ k.mT / q.shape[-1] ** 0.5, torch.ones(x.shape[1], x.shape[1]).triu(1) > 0
    self.out({})
"""
MASKED = "scores.masked_fill(later, {}).softmax(-1) @ v"
FUSED = "F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]"
IN_FLOAT64 = "F.scaled_dot_product_attention(q.double(), k.double(), v.double(), ~later).float()"


@pytest.mark.parametrize("reference", [MASKED.format("-torch.inf"), FUSED])
@pytest.mark.parametrize(
    ("candidate", "state"), [(MASKED.format(-1e4), "failed"), (FUSED, "passed"), (IN_FLOAT64, "passed")]
)
def test_a_finite_mask_shows_between_projections(runner, reference, candidate, state):
    models = (PROJECTED.format(each) for each in (reference, candidate))
    assert judge_at(runner(*models, PROJECTIONS, inputs="torch.rand(b, 40, n)", n=32, b=2))[0].state == state


STATE = "self.register_buffer('ema', torch.zeros(n)); self.register_buffer('t', torch.tensor(0)); self.step = 0"
REPLACED = "self.ema = 0.9 * self.ema + 0.1 * x.mean(0)\nx - self.ema"
COUNTED = "self.t += 1\nx / self.t"
WARMED = "self.step += 1\nx * min(self.step / 10, 1)"
CACHED = "before, self.last = getattr(self, 'last', 0), x\nx + before"
LOGGED = "self.last = x * 2\nself.last + 1"
GLOBAL = "os.steps = getattr(os, 'steps', 0) + 1\nx * os.steps"


@pytest.mark.parametrize(
    ("reference", "candidate", "state"),
    [
        (REPLACED, REPLACED, "passed"),
        (REPLACED, "x - self.ema.lerp_(x.mean(0), 0.1)", "passed"),
        (REPLACED, "x - self.ema.lerp(x.mean(0), 0.1)", "failed"),
        ("self.ema.add_(x.mean(0))", "self.ema.add_(x.mean(0))", "passed"),
        (COUNTED, COUNTED, "passed"),
        (COUNTED, "x / self.t.fill_(1)", "failed"),
        (WARMED, WARMED, "inconclusive"),
        (WARMED, "x * 0.1", "inconclusive"),
        (WARMED, "x * 0.2", "failed"),
        (CACHED, "x + 0", "inconclusive"),
        (LOGGED, "x * 2 + 1", "passed"),
        (GLOBAL, "x * 1", "inconclusive"),
    ],
)
def test_no_kind_of_state_hides_a_fault(runner, monkeypatch, reference, candidate, state):
    monkeypatch.setattr("os.steps", 0, raising=False)
    assert judge_at(runner(reference, candidate, STATE))[0].state == state


def test_a_change_that_only_widens_the_intervals_is_no_cause(runner, monkeypatch):
    monkeypatch.setattr("opconform.conformance.check.sizes._MOST_ATTEMPTS", 0)
    init = "self.conv = nn.Conv1d(n, 4, 27); self.bn = nn.BatchNorm1d(4)"
    biased = """
        y = self.conv(x)
        self.bn.running_var.lerp_(y.var((0, 2), False), 0.1)
        F.batch_norm(y, None, None, self.bn.weight, self.bn.bias, True)
    """
    result, _ = check(runner("self.bn(self.conv(x))", biased, init, inputs="torch.randn(b, n, 538)", n=3, b=4))
    assert result.state == "failed"
    assert "ignores" not in result.failure.cause


def test_a_cause_that_holds_only_for_the_initial_weights_is_not_stated(runner, monkeypatch):
    monkeypatch.setattr("opconform.conformance.check.sizes._MOST_ATTEMPTS", 0)
    result, _ = check(runner(REPLACED, "x - self.ema.lerp(x.mean(0), 0.1)", STATE))
    assert (result.state, result.failure.cause) == ("failed", "")
