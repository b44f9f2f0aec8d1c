import ctypes

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlogreg as jl
from jaxlogreg.inputs.features import as_features
from tests.oracle import make_data, sklearn_fit

X, Y = make_data(300)
WEIGHTS = 1.0 + np.arange(300) % 3


class Tensor:
    """Offers DLPack and nothing else, as an array on a GPU does."""

    def __init__(self, array, kind=1):
        self._array, self._kind, self.shape, self.dtype = array, kind, array.shape, array.dtype

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._kind, 0

    def __mul__(self, factor):
        return Tensor(self._array * factor)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")


def assert_fits(wrap):
    expected = sklearn_fit(X.repeat(WEIGHTS.astype(int), 0), Y.repeat(WEIGHTS.astype(int)))
    model = jl.fit(wrap(X), wrap(Y), sample_weight=wrap(WEIGHTS))
    assert_allclose(model.predict_proba(wrap(X)), expected.predict_proba(X)[:, 1], atol=1e-10)
    estimator = jl.LogisticRegression().fit(wrap(X), wrap(Y), wrap(WEIGHTS))
    assert_allclose(estimator.predict_proba(wrap(X)), expected.predict_proba(X), atol=1e-10)
    assert jl.evaluate(wrap(Y), wrap(model.predict_proba(X))).accuracy == expected.score(X, Y)


def test_on_the_host_nothing_is_copied():
    assert np.shares_memory(as_features(Tensor(X[:, ::2])), X)
    assert_fits(Tensor)


def test_on_a_device_nothing_is_copied_or_rounded(as_accelerator):
    with jax.enable_x64(True):
        there = jax.numpy.array(X)
    features = as_features(Tensor(there))
    assert features.unsafe_buffer_pointer() == there.unsafe_buffer_pointer()
    assert features.dtype == np.float64
    assert_allclose(as_features(Tensor(X[:, ::2])), X[:, ::2], rtol=0)
    assert_fits(lambda array: Tensor(array.copy()))


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_a_cuda_array_without_cuda_jax_says_what_to_install():
    with pytest.raises(ValueError, match="JAX finds no gpu device"):
        jl.fit(Tensor(X, kind=2), Y)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch(device):
    torch = pytest.importorskip("torch")
    assert_fits(lambda a: torch.tensor(a, device=device, requires_grad=a.dtype == float))
    tensor = torch.tensor(X, device=device)
    features = as_features(tensor)
    address = features.ctypes.data if device == "cpu" else features.unsafe_buffer_pointer()
    assert address == tensor.data_ptr()
    for other in (tensor[:, ::2], tensor.T.contiguous().T, tensor.bfloat16()):
        expected = sklearn_fit(other.double().cpu().numpy(), Y).coef_[0]
        assert_allclose(jl.fit(other, Y).params.weights, expected, atol=1e-9)


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    assert_fits(cupy.asarray)
    array = cupy.asarray(X)
    assert as_features(array).unsafe_buffer_pointer() == array.data.ptr


def create_managed_stand_in(array):
    """Export `array` with DLPack's device type for managed memory, as CuPy does."""

    def export(**options):
        capsule = array.__dlpack__(stream=options.get("stream"))
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        device_type_address = get_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type_address).value = 13
        return capsule

    tensor = Tensor(array, kind=13)
    tensor.__dlpack__ = export
    return tensor


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_managed_device_type_is_accepted_without_copy(platform, request, monkeypatch):
    device = jax.devices(platform)[0]
    if platform == "cpu":
        request.getfixturevalue("as_accelerator")
        monkeypatch.setattr("jaxlogreg.resources.devices.choose_device", lambda _: device)
        monkeypatch.setattr("jaxlogreg.resources.foreign._CUDA", 1)
    with jax.enable_x64(True):
        resident = jax.device_put(X, device) + 0
    features = as_features(create_managed_stand_in(resident))
    assert features.unsafe_buffer_pointer() == resident.unsafe_buffer_pointer()
    model = jl.fit(create_managed_stand_in(resident), Y)
    assert_allclose(model.params.weights, sklearn_fit(X, Y).coef_[0], atol=1e-9)


@pytest.mark.gpu
def test_cupy_managed_memory():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        assert cupy.asarray(X).__dlpack_device__()[0] == 13
        assert_fits(cupy.asarray)
