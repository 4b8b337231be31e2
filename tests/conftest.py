import gc
import os

import hypothesis
import pytest
from support.paths import ROOT  # noqa: F401 - tests/gpu takes it from here
from support.project import Project

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# NumPy's idle threads spin when it loads, which each of a thousand processes would pay for.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# PyTorch's threads spin while they wait for each other, which is long when other tests have the other cores.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _kernel_cache(tmp_path_factory):
    os.environ.setdefault("OPCONFORM_CACHE", str(tmp_path_factory.getbasetemp().parent / "opconform-cache"))


def pytest_collection_finish():
    """The frameworks that the tests import hold millions of objects, which no collection needs to walk again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def verify_onnx(tmp_path):
    """Saves an ONNX model and verifies it. The source may be an ONNX model too."""
    import onnx

    import opconform

    def verify(source, model, inputs, **options):
        if isinstance(source, onnx.ModelProto):
            onnx.save(source, tmp_path / "source.onnx")
            source = tmp_path / "source.onnx"
        onnx.save(model, tmp_path / "model.onnx")
        return opconform.verify(source, tmp_path / "model.onnx", inputs, **options)

    return verify
