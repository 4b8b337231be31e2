"""The benchmark's report."""

from support.paths import ROOT

from opconform.conformance.formats.results import read_results_or_benchmark
from opconform.reports.bench import bench_report


def test_a_benchmark_on_an_unsteady_gpu_says_so():
    bench = read_results_or_benchmark(ROOT / "tests" / "formats" / "v1" / "bench.json")
    assert "Do not trust" not in bench_report(bench)
    bench["rows"][-1]["bandwidth_after"] = 0.8 * bench["bandwidth"]
    assert "varied by 20%" in bench_report(bench)
