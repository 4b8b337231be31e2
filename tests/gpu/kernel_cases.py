"""Cases that reach each path through our kernels, for the tests on the host and for those on a GPU."""

import contextlib
import re
from collections import Counter, defaultdict
from functools import cache
from itertools import count
from unittest import mock

import opconform
from opconform import gpu_impl, oracle
from opconform.conformance.api.strategies import _call
from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.streams import Index, Stream, spec_at
from opconform.conformance.run.batches import Batch, Cursor
from opconform.gpu_impl import emulation
from opconform.gpu_impl.common import tiles
from opconform.gpu_impl.emulation import HostArray
from opconform.gpu_impl.pool import avg_pool_tiles, max_pool, max_pool_backward, max_pool_backward_tiles, max_pool_tiles
from opconform.gpu_impl.runtime import dispatch, job
from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.compiling import SOURCE_ROOT, macro_definitions, translation_unit
from opconform.gpu_impl.weighted import filter_tiles, weighted_sum
from opconform.oracle.dtypes import PLAIN

OPS = {name: oracle.OPS[name] for name in oracle.OPS if name in gpu_impl.__all__}
TUNED_LONGEST = ("max_pool", "replication_pad", "space_to_batch")  # so they have the most paths
# The other ops differ from these only in their Map or their weights, and take no path of their own.
# test_formulas.py goes through the variants of the formulas' kernels.
SEARCHED = re.compile(
    r"max_|replication_pad1d|space_to_batch_nd|\w+linear|\w*avg_|im2col|col2im|grid|matmul"
    r"|cumsum$|layer_norm_backward|\w+attention$"
)


def launches_of(case):
    places = {name: Placement.of(t.dtype, t.shape, case.layouts.get(name)) for name, t in case.inputs.items()}
    operands = {
        k: job.Operand(p.dtype.name, p.shape, p.strides, p.offset * p.dtype.size % 16) for k, p in places.items()
    }
    planned = getattr(gpu_impl, case.op.name)(**operands, **case.params)
    jobs = [planned] if isinstance(planned, job.Job) else planned
    works = [each.launch() for each in jobs if 0 not in each.shape]
    return [x for w in works for x in ([w] if isinstance(w, job.Launch) else [x for x, _ in w.launches])]


def kernels_of(case):
    return [launch.kernel for launch in launches_of(case)]


def path_of(kernel):
    """Returns a kernel's template, and the choices within it that select other code."""
    name = kernel.name
    arguments = (
        re.sub(r"Pack<u64,2>|Nearest<\w+>", "T", kernel.expression).partition("<")[2].replace(">", "").split(",")
    )
    several = {"Sum": (3, 4, 5, 6), "Filter": (2, 3), "FilterAxis": (3,), "Fold": (3,), "PoolGradientPoint": (2, 3)}
    several |= {"FilterTiles": (-1,), "AverageTiles": (3,)}
    flags = {"Filter": (4, 7, 8), "PoolGradientPatch": (3, 4, -1), "Unpool": (2,), "PoolGradientTiles": (-1,)}
    flags |= {"AverageTiles": (4, 5)}
    if name == "Gather":
        return name, arguments[1] in ("ToBatch", "Unfold") and arguments[1], arguments[3] != "1", *arguments[4:6]
    lanes = (2,) if name in ("Pool", "PoolStrip", "PoolBlock", "PoolGradientPatch", "UnfoldTiles") else ()
    choices = [arguments[k] != "1" for k in several.get(name, lanes)] + [
        arguments[k] != "0" for k in flags.get(name, ())
    ]
    return name, *choices, name == "PoolStrip" and arguments[4] != "1"


@cache
def cases_by_path():
    """Returns a kernel and a case for each path that a standard run takes."""
    paths = {}
    for name, op in OPS.items():
        if not SEARCHED.match(name):
            continue
        support = Support.of_everything(op, [d for d in op.dtypes if d in PLAIN])
        batch = Batch(op, Stream.REGULAR, 0, 854 if name.startswith(TUNED_LONGEST) else 250, 0)
        for _, spec in batch.scan(support, Cursor(), Counter()):
            if op.combines == "product":  # some of its patterns leave nothing to judge
                spec = spec._replace(pattern=Pattern.INTEGERS)
            for kernel in kernels_of(spec.case):
                paths.setdefault(path_of(kernel), (kernel, spec))
    return paths


def translation_units(kernels):
    """Yields a few sources, each with its kernels by entry point. A compiler is slow to start."""
    groups = defaultdict(dict)
    for number, kernel in enumerate(dict.fromkeys(kernels)):
        groups[kernel.block, bool(kernel.geometry)][f"entry{number}"] = kernel  # the headers depend on these two
    paths = sorted(path.relative_to(SOURCE_ROOT) for path in SOURCE_ROOT.glob("*/*.cuh") if path.stem != "entry")
    for group in groups.values():
        parts = [_macros(next(iter(group.values())), ""), *(f'#include "{path}"\n' for path in paths)]
        for entry, kernel in group.items():
            parts += [_macros(kernel, entry), f"namespace of_{entry} {{\n", translation_unit(kernel), "}\n"]
        yield "".join(parts), group


def _macros(kernel, entry):
    macros = dict(each.removeprefix("-D").split("=") for each in macro_definitions(kernel)) | {"ENTRY": entry}
    return "".join(f"#undef {name}\n#define {name} {value}\n" for name, value in macros.items())


@contextlib.contextmanager
def compiled_together(cases, kernels_of=kernels_of):
    """Makes the emulation use one library for the kernels of all these cases."""
    functions, load_alone = {}, emulation._load_kernel
    for source, entries in translation_units(kernel for case in cases for kernel in kernels_of(case)):
        library = emulation.compile_library(source)
        functions |= {kernel: getattr(library, entry) for entry, kernel in entries.items()}
    with mock.patch.object(emulation, "_load_kernel", lambda kernel: functions.get(kernel) or load_alone(kernel)):
        yield


def assert_emulation_conforms(case):
    call = _call(case)
    tensors = [None if each is None else HostArray(each) for each in call.tensors]
    result = getattr(gpu_impl, call.op)(*tensors, **call.params)
    arrays = tuple(each.array for each in result) if isinstance(result, tuple) else result.array
    opconform.assert_conforms(call.op, *call.tensors, result=arrays, **call.params)


TILED = [
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool1d_backward",
    "max_pool2d_backward",
    "max_pool3d_backward",
    "adaptive_max_pool2d_backward",
    "avg_pool2d",
    "avg_pool3d_backward",
    "adaptive_avg_pool2d",
    "upsample_linear1d",
    "upsample_bicubic2d",
    "upsample_bilinear2d_aa_backward",
]


@contextlib.contextmanager
def tiny_tiles():
    def choose_tiling(axes, channels, itemsize, room, work, kib, planes=1):
        given = axes, channels, itemsize, room, work
        return tiles.choose_tiling(*given, 1, planes) or tiles.choose_tiling(*given, 4, planes)

    tuning = avg_pool_tiles._tuning
    with contextlib.ExitStack() as stack:
        for modules, name, value in [
            ([filter_tiles, max_pool_tiles, max_pool_backward_tiles], "choose_tiling", choose_tiling),
            ([avg_pool_tiles], "_tuning", lambda *given: tuning(*given)._replace(kib=2)),
            ([max_pool_backward], "TILED_FROM", 0),
            ([max_pool], "TUNED_FROM", 0),
            ([max_pool], "_suits_tiles", lambda *_: True),
            ([max_pool_backward, weighted_sum], "_suits_tiles", lambda *_: True),
            ([dispatch], "_plans", BoundedCache(100)),
        ]:
            for module in modules:
                stack.enter_context(mock.patch.object(module, name, value))
        yield


def tiled_cases(name):
    """Yields the suite's own cases, in the two dense layouts by turns."""
    for number in count():
        spec = spec_at(0, OPS[name], Index(Stream.REGULAR, 0, number))
        if spec and 400 < spec.case.size < 20_000 and not spec.case.dtype.quantized and not spec.case.violation:
            case = spec.materialize()
            last = number % 2 and len(case.shape) == case.op.rank + 2 > 3
            layouts = dict.fromkeys(case.inputs, Layout.of_kind("channels_last", len(case.shape))) if last else {}
            case = case.with_layouts(layouts, ())
            if any(kernel.tiled for kernel in kernels_of(case)):
                yield case
