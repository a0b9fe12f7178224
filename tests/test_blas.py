"""The matrix product, on the route that a NumPy without BLAS takes."""

import numpy as np
import pytest

from bandfusion.algorithms.core import blas


@pytest.fixture(autouse=True)
def _without_blas(monkeypatch):
    monkeypatch.setattr(blas, "NUMPY_HAS_BLAS", False)


def laid_out(random, shape):
    """Random values, in a random type and memory layout."""
    dtype = random.choice(["f", "d"])
    *stack, rows, cols = shape
    layout = random.integers(5)
    if layout == 0:
        return random.normal(size=(*stack, cols + 2, rows)).astype(dtype).swapaxes(-1, -2)[..., 2:]
    wide = random.normal(size=(*stack, rows, 2 * cols)).astype(dtype)
    views = wide[..., :cols].copy(), wide[..., cols:], wide[..., ::2], wide[..., ::-1, :cols]
    return views[layout - 1]


def test_it_agrees_with_numpy_for_any_layout():
    random = np.random.default_rng(0)
    stacks = [((), ()), ((), (3,)), ((2,), ()), ((2, 1), (3,)), ((2, 3), (2, 3))]
    for _ in range(300):
        rows, inner, cols = random.choice([1, 40, 131, 150], 3)
        first, second = stacks[random.integers(len(stacks))]
        a, b = laid_out(random, (*first, rows, inner)), laid_out(random, (*second, inner, cols))
        expected = a @ b
        product = blas.matmul(a, b)
        assert product.dtype == expected.dtype
        np.testing.assert_allclose(product, expected, atol=1e-3)
        out = laid_out(random, expected.shape)
        assert blas.matmul(a, b, out) is out
        np.testing.assert_allclose(out, expected, atol=1e-3)


def test_a_large_product_leaves_numpys_loop_and_its_neighbours_alone(monkeypatch):
    monkeypatch.delattr(np, "matmul")
    ones, around = np.ones((64, 64), np.float32), np.zeros((66, 70), np.float32)
    blas.matmul(ones, ones, around[1:-1, 3:-3])
    assert (around[1:-1, 3:-3] == 64).all()
    assert around.sum() == 64**3


@pytest.mark.parametrize(("inner", "rows"), [(65, 64), (64, 63)])
def test_shapes_that_do_not_fit_are_refused(inner, rows):
    with pytest.raises(ValueError, match="mismatch"):
        blas.matmul(np.ones((64, 64)), np.ones((inner, 64)), np.ones((rows, 64)))


def test_this_numpy_is_seen_to_have_blas():
    assert blas._numpy_has_blas()


def test_a_prepared_product_reads_its_buffers_anew():
    random = np.random.default_rng(1)
    for _ in range(40):
        a, b, out = (laid_out(random, (2, 40, 40)) for _ in range(3))
        multiply = blas.prepared(a, b, out)
        a *= 2
        b += 1
        multiply()
        np.testing.assert_allclose(out, a @ b, atol=1e-3)
