"""The score as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from statistics import median
from typing import Any, NamedTuple

from tabulate import tabulate

from opconform.reports.text import listed

_BASELINE_TITLES = {
    "opinfo": "PyTorch OpInfo samples",
    "onnx": "ONNX node tests",
    "randn": "randn with allclose",
    "assert_close": "randn with assert_close",
}
_NO_CAUSE = ("unknown", "wrong-shape", "intermittent")
_QUALITIES = {
    "good": "hold 95% of another seed's failures, and most of their cases fail",
    "loose": "that hold those failures, but mostly cases that pass",
    "false": "that miss more than 5% of those failures",
    "untested": "that no case of the other seed fell in",
    "absent": "not stated",
}


class Grade(StrEnum):
    """What fresh cases make of the rules that are stated for a mutant."""

    PREDICTS = "a rule that predicts"
    PARTIAL = "a rule for some failures only"
    NO_RULE = "no rule"
    MISPREDICTS = "a rule that mispredicts"


class MutantScore(NamedTuple):
    grade: Grade
    op: str
    edit: str
    findings: Sequence[str]
    seconds: float  # of CPU time, for each finding

    def __str__(self) -> str:
        return "\n    ".join([f"{self.op}: {self.grade} ({self.seconds:.1f} s)", self.edit, *self.findings])


def mutants_report(scores: Sequence[MutantScore]) -> str:
    counts = Counter(each.grade for each in scores)
    rows = [[grade, counts[grade], f"{counts[grade] / len(scores):.0%}"] for grade in Grade]
    seconds = [each.seconds for each in scores]
    table = tabulate(rows, [f"of {len(scores)} mutants", "count", "share"], "github")
    return f"\n{table}\n\nCPU seconds for a finding: median {median(seconds):.1f}, most {max(seconds):.1f}\n"


def score_report(score: Mapping[str, Any]) -> str:
    faulty = {name: each for name, each in score["kernels"].items() if each["causes"]}
    correct = [each for each in score["kernels"].values() if not each["causes"]]
    rows, misses = [], []
    for suite in score["suites"]:
        counts = [each["catches"][suite] for each in faulty.values()]
        by_seed = [sum(map(bool, seed)) for seed in zip(*counts, strict=True)] or [0]
        caught = " to ".join(map(str, sorted({min(by_seed), max(by_seed)})))
        firsts = [count for each in counts for count in each if count]
        alarmed = [each for each in correct if any(each["catches"][suite])]
        declared = sum(each["declares"] for each in alarmed)
        alarms = f"{len(alarmed)} ({declared} on declared precisions)" if declared else len(alarmed)
        share = f"{min(by_seed) / max(len(faulty), 1):.0%}"
        first_catch = f"{median(firsts):g}" if firsts else ""
        rows.append([_title(suite), len(by_seed), caught, share, first_catch, alarms])
        missed = [name for name, each in faulty.items() if not all(each["catches"][suite])]
        if missed and suite not in _BASELINE_TITLES:
            misses.append(f"{suite} missed, on some seed: {listed(missed, 8)}")
    one_path, giant = (sum(each[key] for each in faulty.values()) for key in ("one_path", "giant"))
    head = f"{len(faulty)} faulty kernels ({one_path} on one path only, {giant} on giants only), {len(correct)} correct"
    headers = ["suite", "seeds", "caught", "least share", "median cases to first catch", "false alarms"]
    table = tabulate(rows, headers, "github", disable_numparse=True)
    absent = [f"{name} did not run: {why}" for name, why in score["not_run"].items()]
    groups = _caught_by_group(list(faulty.values()), score["suites"])
    parts = [head, table, groups, "\n".join([*misses, *absent]), "\n".join(_explanations(faulty))]
    return "\n\n".join(filter(None, parts))


def _title(suite: str) -> str:
    return _BASELINE_TITLES.get(suite, f"opconform {suite}")


def _caught_by_group(faulty: Sequence[Mapping[str, Any]], suites: Sequence[str]) -> str:
    """Returns a table of the faults that are caught on every seed: by family, or by op if they are of one family."""
    heading = "family" if len({each["family"] for each in faulty}) > 1 else "op"
    rows = []
    for group in dict.fromkeys(each[heading] for each in faulty):
        own = [each for each in faulty if each[heading] == group]
        rows.append([group, len(own), *(sum(all(each["catches"][suite]) for each in own) for suite in suites)])
    headers = [f"caught on every seed, by {heading}", "faults", *map(_title, suites)]
    return tabulate(rows, headers, "github") if len(rows) > 1 else ""


def _explanations(faulty: Mapping[str, Any]) -> Iterator[str]:
    explained = {name: each["explained"] for name, each in faulty.items() if each["explained"]}
    if not explained:
        return
    named = {name: [ids for ids in each["findings"] if ids[0] not in _NO_CAUSE] for name, each in explained.items()}
    wrong = [name for name in explained if any(not set(ids) & set(faulty[name]["causes"]) for ids in named[name])]
    unknown = [name for name in explained if not named[name]]
    right = [name for name in explained if name not in (*wrong, *unknown)]
    split = [name for name, each in explained.items() if len(each["findings"]) > 1]
    broken = [name for name, each in explained.items() if not each["repro_works"]]
    slow = [name for name, each in explained.items() if each["seconds"] >= 5]
    seconds = [each["seconds"] for each in explained.values()]

    def count(names: list[str]) -> str:
        return f"{len(names)} ({listed(names, 8)})" if names else "0"

    yield f"explained: {len(explained)}; right cause: {len(right)} ({len(right) / len(explained):.0%})"
    yield f"right, but listed with others that fit alike: {sum(len(explained[name]['causes']) > 1 for name in right)}"
    yield f"unknown: {count(unknown)}; wrong: {count(wrong)}"
    yield f"faults with more than one finding: {count(split)}"
    regions = [(name, region) for name, each in explained.items() for region in each["regions"]]
    kinds = {kind: [name for name, region in regions if _quality(region) == kind] for kind in _QUALITIES}
    good = len(kinds["good"])
    yield f"regions, of {len(regions)} findings: {good} ({good / len(regions):.0%}) {_QUALITIES['good']}"
    yield from (f"regions {words}: {count(kinds[kind])}" for kind, words in _QUALITIES.items() if kind != "good")
    relapsed = [name for name, each in explained.items() if not each["accepted_holds"]]
    yield f"accepted faults that fail on another seed: {count(relapsed)} of {len(explained)}"
    pairs = {
        f"{name} hides {other}": hidden
        for name, each in explained.items()
        for other, hidden in each.get("hides", {}).items()
    }
    yield f"other faults of the op that an accepted one hides: {count([k for k in pairs if pairs[k]])} of {len(pairs)}"
    yield f"median shrunk input: {median(each['elements'] for each in explained.values()):g} elements"
    yield f"seconds to explain: median {median(seconds):.1f}, most {max(seconds):.1f}; 5 or more: {count(slow)}"
    yield f"repros that fail on the fault and pass on its mend: {len(explained) - len(broken)}"
    yield f"repros that do not: {count(broken)}"


def _quality(region: Mapping[str, Any]) -> str:
    (failed, cases), (missed, _) = region["inside"], region["outside"]
    if not region["stated"]:
        return "absent"
    if failed < 0.95 * (failed + missed):
        return "false"
    if not cases:
        return "untested"
    return "good" if 2 * failed > cases else "loose"
