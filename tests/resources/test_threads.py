from concurrent.futures import ThreadPoolExecutor

from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import jaxlogreg as jl
from tests.oracle import make_data


def test_concurrent_fits_agree_and_give_blas_its_threads_back():
    X, y = make_data(150_000)
    alone = jl.fit(X, y)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda _: jl.fit(X, y), range(8)))
    assert threadpool_info() == before
    for model in models:
        assert_allclose(model.params.weights, alone.params.weights, rtol=1e-9)
