"""Measures `opconform check` on a checkout of KernelBench, whose files it runs.

    python benchmarks/kernelbench.py KernelBench/KernelBench --out shrunk.jsonl
    python benchmarks/kernelbench.py KernelBench/KernelBench --out real.jsonl --real-lengths
    python benchmarks/kernelbench.py KernelBench/KernelBench --out compiled.jsonl --compile --mutants 0

Each problem adds a line to the file, and a second run goes on from there. All are checked in this one process.
"""

import argparse
import json
import random
import time
import warnings
from collections import Counter
from pathlib import Path

import torch
from kernelbench_mutants import mutants_of, output_of

from opconform.conformance.check.attempts import Runner
from opconform.conformance.check.checking import judge_at
from opconform.conformance.check.rig.reference import seed_everything
from opconform.conformance.check.rig.rig import LocalRig
from opconform.conformance.check.sizes import reduced
from opconform.conformance.check.trials import Refused
from opconform.conformance.core.errors import UsageError
from opconform.oracle import Precision
from opconform.oracle.formulas.extras import terms_of

SHRUNK = 2**15  # elements
TOLERANCES = (1e-4, 1e-2)  # KernelBench's for float32, and for half precision


def with_real_lengths(runner, stated):
    """Shrinks only the sizes on which the length of no sum depends."""

    def lengths(sizes):
        try:
            return [terms_of(node) for node in runner.problem(sizes).nodes if terms_of(node) > 1]
        except Refused:
            return None

    sizes = ()
    for name in sorted(stated, key=stated.get, reverse=True):
        options = [(*sizes, (name, value)) for value in (4, 8, 16, 32) if value < stated[name]]
        sizes = next((each for each in options if lengths(each) == lengths(())), sizes)
    return sizes


def compiled(model_class):
    torch.compiler.reset()

    class ModelNew(model_class):
        forward = torch.compile(model_class.forward, dynamic=False)

    return ModelNew


def caught_by_allclose(module, candidate):
    """Is KernelBench's own check: five draws of the inputs, with the initial weights."""
    models = []
    for kind in (module.Model, candidate):
        seed_everything(42)
        models.append(kind(*module.get_init_inputs()))
    outputs = []
    for seed in range(5):
        seed_everything(seed)
        inputs = module.get_inputs()
        outputs.append([output_of(model, inputs) for model in models])
    return [not all(torch.allclose(*pair, atol=each, rtol=each) for pair in outputs) for each in TOLERANCES]


def measure(path, options):
    rig = LocalRig(path, options.device)
    runner, stated = Runner(rig, None, Precision(), 60), rig.ask("stated_sizes")
    sizes = with_real_lengths(runner, stated) if options.real_lengths else reduced(runner, stated, SHRUNK)
    problem, module = runner.problem(sizes), rig.rig.reference.module(sizes)
    row = {"sizes": dict(sizes), "work": problem.work, "longest": max(map(terms_of, problem.nodes))}
    if problem.work > options.most_elements:
        return row | {"skipped": True}

    def verdict(candidate):
        rig.rig.use_candidate(candidate)
        result, _ = judge_at(Runner(rig, None, Precision(), 60), sizes)
        failure = result.failure and f"{result.failure.trial}: {result.failure.message}"
        return {"state": result.state, "said": failure or "; ".join(result.doubts), "notes": result.notes}

    row["compiled" if options.compile else "itself"] = verdict(
        compiled(module.Model) if options.compile else module.Model
    )
    mutants = mutants_of(module, options.mutants, f"{options.seed} {path.name}") if options.mutants else ()
    row["mutants"] = [{"name": name, **verdict(x), "allclose": caught_by_allclose(module, x)} for name, x in mutants]
    return row


def summary(rows):
    done = [row for row in rows if not row.get("skipped")]
    lines = [f"{len(done)} problems; {len(rows) - len(done)} more were too large"]
    for key in ("itself", "compiled"):
        if states := Counter(row[key]["state"] for row in done if key in row):
            lines.append(f"against {key}: {dict(states)}")
    lines += [f"{row['problem']}: {row['error']}" for row in done if "error" in row]
    if mutants := [each for row in done for each in row.get("mutants", ())]:
        states = Counter(each["state"] for each in mutants)
        lines.append(f"{len(mutants)} mutants: {dict(states)}, so {states['failed'] / len(mutants):.1%} are caught")
        for k, tolerance in enumerate(TOLERANCES):
            lines.append(
                f"allclose at {tolerance:g} catches {sum(x['allclose'][k] for x in mutants) / len(mutants):.1%}"
            )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds level1 and level2")
    parser.add_argument("--out", type=Path, required=True, help="a file of JSON lines")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--real-lengths", action="store_true", help="keep the length of every sum")
    parser.add_argument("--most-elements", type=int, default=2**22, help="skip a problem that has more")
    parser.add_argument("--compile", action="store_true", help="the candidate is the reference's torch.compile")
    parser.add_argument("--mutants", type=int, default=4, help="for each problem")
    parser.add_argument("--sample", type=int, help="draw so many problems")
    parser.add_argument("--only", default="*", help="a glob of the files' names")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    paths = sorted(options.folder.glob(f"level[12]/{options.only}.py"))
    random.Random(options.seed).shuffle(paths)
    rows = list(map(json.loads, options.out.read_text().splitlines())) if options.out.exists() else []
    for path in paths[: options.sample]:
        name, started = f"{path.parent.name}/{path.stem}", time.process_time()
        if all(row["problem"] != name for row in rows):
            try:
                row = measure(path, options)
            except (UsageError, Refused) as error:
                row = {"error": str(error)}
            rows.append({"problem": name, **row, "seconds": round(time.process_time() - started, 2)})
            with options.out.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
    print(summary(rows))


if __name__ == "__main__":
    main()
