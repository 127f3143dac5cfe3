import shutil

import pytest


@pytest.fixture(params=["standin", "device"])
def cupy(request):
    if request.param == "standin":
        return request.getfixturevalue("standin")
    module = pytest.importorskip("cupy", reason="CuPy is not installed")
    if not module.is_available():
        pytest.skip("no CUDA device")
    return module


@pytest.fixture
def compiler(request):
    """For tests that run kernels: the stand-in compiles them for the host."""
    on_a_gpu = "cupy" in request.fixturenames and not hasattr(
        request.getfixturevalue("cupy"), "counts"
    )
    if not on_a_gpu and not shutil.which("c++"):
        pytest.skip("no C++ compiler")
