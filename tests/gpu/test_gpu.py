"""What needs a real GPU."""

import shutil
import subprocess
import sys
from itertools import islice

import pytest
from conftest import ROOT
from kernel_cases import OPS, TILED, cases_by_path, tiled_cases, tiny_tiles

import opconform
from opconform import gpu_impl
from opconform.conformance.api.strategies import _call
from opconform.conformance.core.arrays import numpy_type
from opconform.conformance.core.buffers import Placement
from opconform.conformance.generate.specs import example
from opconform.gpu_impl.runtime import dispatch, specialising
from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.oracle import DTYPES

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture
def registered():
    import opconform.gpu_impl.torch_ops  # noqa: F401

    return torch.ops.opconform


@pytest.mark.parametrize("name", [name for name in OPS if not name.endswith("_backward")])
def test_opcheck(registered, name):
    call = _call(example(OPS[name], DTYPES["float32"]))
    tensors = [
        None if x is None else torch.tensor(x, device="cuda", requires_grad=x.dtype.kind == "f" and role != "attn_mask")
        for role, x in zip(OPS[name].tensors, call.tensors, strict=True)
    ]
    outcome = torch.library.opcheck(getattr(registered, name).default, tuple(tensors), dict(call.params))
    assert set(outcome.values()) == {"SUCCESS"}


def test_compiled_and_in_a_cuda_graph(registered):
    def model(x):
        return registered.max_pool2d(registered.replication_pad2d(x * 2, [1, 1, 2, 0]), [2, 2])[0]

    def reference(x):
        return torch.nn.functional.max_pool2d(torch.nn.functional.pad(x * 2, [1, 1, 2, 0], "replicate"), 2)

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for size in (8, 13):
        x = torch.randn(2, 4, size, size, device="cuda").contiguous(memory_format=torch.channels_last).requires_grad_()
        ours, theirs = compiled(x), reference(x)
        assert torch.equal(ours, theirs)
        assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in (ours, theirs)))
    x, graph = x.detach(), torch.cuda.CUDAGraph()
    model(x)
    with torch.cuda.graph(graph):
        captured = model(x)
    x.normal_()
    graph.replay()
    assert torch.equal(captured, reference(x))
    assert captured.is_contiguous(memory_format=torch.channels_last)


def test_work_goes_on_the_caller_s_stream():
    x = torch.zeros(1, 1, 64, device="cuda")
    gpu_impl.replication_pad1d(x, [1, 1])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        result = gpu_impl.replication_pad1d(x.fill_(1), [1, 1])
        assert result.sum().item() == 66


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_forward_and_backward_give_the_same_bits_20_times(dtype, layout):
    x = torch.randn(4, 16, 61, 61, device="cuda").to(getattr(torch, dtype), memory_format=getattr(torch, layout))
    calls = {
        "replication_pad2d": {"padding": [30] * 4},
        "reflection_pad2d": {"padding": [30] * 4},
        "upsample_nearest2d": {"output_size": [200, 190]},
        "max_pool2d": {"kernel_size": 5, "stride": 1, "padding": 2},
        "avg_pool2d": {"kernel_size": 7, "stride": 1, "padding": 3},
        "adaptive_avg_pool2d": {"output_size": 7},
        "adaptive_max_pool2d": {"output_size": 50},
        "upsample_bilinear2d": {"output_size": [130, 122]},
        "upsample_bicubic2d_aa": {"output_size": [40, 90]},
        "im2col": {"kernel_size": 3},
    }
    for name, params in calls.items():
        results = (getattr(gpu_impl, name)(x, **params) for _ in range(20))
        (y, *indices), *rest = (each if isinstance(each, tuple) else (each,) for each in results)
        assert all(torch.equal(y, other) for other, *_ in rest)
        tensors = (torch.randn_like(y), *indices)
        first, *rest = (getattr(gpu_impl, f"{name}_backward")(*tensors, x.shape, **params) for _ in range(20))
        assert all(torch.equal(first, other) for other in rest)
        opconform.assert_conforms(f"{name}_backward", *tensors, result=first, input_shape=x.shape, **params)


def test_split_sums_give_the_same_bits_20_times():
    x, weight = torch.randn(8, 16, 61, 61, device="cuda"), torch.randn(24, 8, 3, 3, device="cuda")
    gradient = torch.randn_like(gpu_impl.conv2d(x, weight, stride=2, groups=2))
    first, *rest = (gpu_impl.conv2d_backward(gradient, x, weight, stride=2, groups=2) for _ in range(20))
    assert all(all(map(torch.equal, first, other)) for other in rest)
    tensors = [each.double().requires_grad_() for each in (x, weight, x.new_zeros(24))]
    due = torch.autograd.grad(torch.conv2d(*tensors, stride=2, groups=2), tensors, gradient.double())
    torch.testing.assert_close([each.double() for each in first], list(due), atol=1e-3, rtol=1e-4)


def on_device(case):
    """Returns the results of a case. Each buffer has its exact size."""
    import cupy

    arrays = {}
    for name, tensor in case.inputs.items():
        place = Placement.of(tensor.dtype, tensor.shape, case.layouts.get(name))
        memory = cupy.asarray(place.storage(place.holding(tensor)).view("uint8")).data
        start = memory + place.offset * place.dtype.size
        arrays[name] = cupy.ndarray(place.shape, numpy_type(place.dtype), start, place.byte_strides)
    results = getattr(gpu_impl, case.op.name)(**arrays, **case.params)
    return results if isinstance(results, tuple) else (results,)


def _bits(case):
    import cupy

    flat = (cupy.ndarray(each.nbytes, "uint8", each.data) for each in on_device(case))
    return [each.get().tobytes() for each in flat]


def _specialise_every_shape(monkeypatch):
    monkeypatch.setattr(specialising, "SMALLEST", 0)
    monkeypatch.setenv(specialising.SETTING, "0")
    monkeypatch.setattr(dispatch, "_plans", BoundedCache(100))


@pytest.mark.parametrize("name", TILED)
def test_tiles_give_the_same_bits_with_their_sizes_compiled_in(name, monkeypatch):
    """Only large tensors get such kernels, and the suite has few of those."""
    with tiny_tiles():
        cases = list(islice(tiled_cases(name), 8))
        plain = list(map(_bits, cases))
    _specialise_every_shape(monkeypatch)
    with tiny_tiles():
        assert list(map(_bits, cases)) == plain


def test_every_path_gives_the_same_bits_with_its_sizes_compiled_in(monkeypatch):
    cases = [spec.materialize() for _, spec in cases_by_path().values()]
    cases = [case for case in cases if not case.op.name.startswith(("grid_sample2d_backward", "max_unpool"))]
    plain = list(map(_bits, cases))
    _specialise_every_shape(monkeypatch)
    assert list(map(_bits, cases)) == plain


# Each buffer is an allocation of its own, so that any stray access is outside one.
SANITIZED = """
import sys
sys.path.insert(0, "gpu")
from itertools import islice
import cupy, kernel_cases, test_formulas
from opconform.conformance.generate.streams import Index, spec_at
from test_gpu import on_device
cupy.cuda.set_allocator(None)
specs = [spec for _, spec in kernel_cases.cases_by_path().values()]
if sys.argv[1] == "memcheck":
    specs += [spec_at(0, op, Index(0, 0, k)) for op in kernel_cases.OPS.values() for k in range(12)]
results = [on_device(spec.materialize()) for spec in specs if not spec.case.dtype.quantized]
with kernel_cases.tiny_tiles():
    for name in kernel_cases.TILED:
        results += map(on_device, islice(kernel_cases.tiled_cases(name), 8))
results += test_formulas.results_on_device()
cupy.cuda.runtime.deviceSynchronize()
print(len(results), "cases")
"""


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="compute-sanitizer is not installed")
@pytest.mark.parametrize(("tool", "clean"), [("memcheck", "ERROR SUMMARY: 0 errors"), ("racecheck", " 0 hazards")])
def test_compute_sanitizer_finds_nothing(tool, clean):
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", sys.executable, "-c", SANITIZED, tool]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, check=False)
    print(done.stdout)
    assert (done.returncode, clean in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.parametrize("example", ["cupy_kernel.py", "triton_kernel.py"])
def test_gpu_examples(project, example):
    assert (
        project.run("--backend", ROOT / "examples" / example, "--profile", "quick", "--jobs", 1)["summary"]["conforms"]
        >= 100
    )


def test_bench_does_not_time_a_wrong_kernel(project):
    project.write(
        "wrong.py",
        'import torch\nDEVICE = "cuda"\nreplication_pad1d = lambda x, padding: torch.constant_pad_nd(x, padding)',
    )
    said = project("bench", "--name", "audio-pad", "--without", "torch-compile", "--backend", "wrong.py", status=1)
    assert "wrong: " in said
    assert "cuda against torch-eager" in said
    assert "cuda-shared: geometric mean" in said
    assert (project.path / "opconform-bench" / "bench.png").stat().st_size
