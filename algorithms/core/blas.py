"""The matrix product that all heavy products go through.

OSGeo4W builds NumPy without BLAS, which makes `@` 20 to 100 times slower, while its SciPy has one.
scipy.linalg.blas would hold the GIL and copy strided rows, so SciPy's library is called through
the pointers that scipy.linalg.cython_blas publishes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

_SMALL = 2**12  # multiplications; NumPy's own loop does them in the time that a call to BLAS takes
_ROUTINES = {"f": ("sgemm", ctypes.c_float), "d": ("dgemm", ctypes.c_double)}


def _numpy_has_blas() -> bool:
    config: Any = np.__config__
    if hasattr(config, "CONFIG"):  # from NumPy 1.26
        return bool(config.CONFIG["Build Dependencies"]["blas"].get("found"))
    return bool(config.get_info("blas_opt") or config.get_info("blas_ilp64_opt"))


NUMPY_HAS_BLAS = _numpy_has_blas()


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`np.matmul`, at the speed of BLAS on every NumPy.

    Args:
        a: A vector, a matrix or a stack of matrices, with any strides.
        b: Likewise.
        out: Takes the product. It must not overlap `a` or `b`.
    """
    if NUMPY_HAS_BLAS or not _is_heavy(a, b):
        return np.asarray(np.matmul(a, b, out))
    dtype = np.promote_types(a.dtype, b.dtype)
    if out is None:
        out = np.empty(_product_shape(a, b), dtype)
    if out.dtype == dtype and _pitch(out):
        _through_scipy(_readable(a, dtype), _readable(b, dtype), out)()
    else:
        out[...] = matmul(a, b)
    return out


def prepared(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Callable[[], object]:
    """`matmul` on buffers that are refilled many times, with its checks made only once."""
    if NUMPY_HAS_BLAS or not _is_heavy(a, b):
        return partial(np.matmul, a, b, out)
    if a.dtype == b.dtype == out.dtype and _pitch(a) and _pitch(b) and _pitch(out):
        return _through_scipy(a, b, out)
    return partial(matmul, a, b, out)


def _is_heavy(a: np.ndarray, b: np.ndarray) -> bool:
    return (
        a.ndim > 1
        and b.ndim > 1
        and a.shape[-2] * a.shape[-1] * b.shape[-1] >= _SMALL
        and np.promote_types(a.dtype, b.dtype).char in _ROUTINES
    )


def _product_shape(a: np.ndarray, b: np.ndarray) -> tuple[int, ...]:
    first, second = a.shape[:-2], b.shape[:-2]
    stack = np.broadcast_shapes(first, second) if first and second else first or second
    return (*stack, a.shape[-2], b.shape[-1])


def _pitch(array: np.ndarray) -> int:
    """The items from one row to the next, or 0 if BLAS cannot walk the rows."""
    (rows, cols), (down, across), size = array.shape[-2:], array.strides[-2:], array.itemsize
    if (across != size and cols > 1) or not array.flags.aligned:
        return 0
    if rows == 1:
        return int(cols)
    return down // size if cols * size <= down < 2**31 else 0


def _readable(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The array in a layout that BLAS reads, as it is or transposed."""
    array = array.astype(dtype, copy=False)
    return array if _pitch(array) or _pitch(array.swapaxes(-1, -2)) else array.copy()


def _through_scipy(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Callable[[], object]:
    """The product, ready to run, of `_readable` arrays of one type."""
    if a.shape[-1] != b.shape[-2] or out.shape != _product_shape(a, b) or not out.flags.writeable:
        raise ValueError(f"matmul: mismatch of {a.shape} @ {b.shape} and its output {out.shape}")
    gemm, one, zero = _routine(out.dtype.char)
    # Fortran sees each matrix transposed, so it is asked for b.T @ a.T.
    arrays = (b, a, out)
    forms, pitches = zip(*map(_layout, arrays))
    sizes = (b.shape[-1], *a.shape[-2:])
    m, n, k, lda, ldb, ldc = (ctypes.byref(ctypes.c_int(size)) for size in (*sizes, *pitches))
    starts = (map(ctypes.c_void_p, _addresses(array, out.shape[:-2])) for array in arrays)
    calls = [
        (forms[0], forms[1], m, n, k, one, left, lda, right, ldb, zero, result, ldc)
        for left, right, result in zip(*starts)
    ]

    def multiply(_kept_alive: object = arrays) -> None:
        for arguments in calls:
            gemm(*arguments)

    return multiply


def _layout(array: np.ndarray) -> tuple[bytes, int]:
    pitch = _pitch(array)
    return (b"N", pitch) if pitch else (b"T", _pitch(array.swapaxes(-1, -2)))


def _addresses(array: np.ndarray, stack: tuple[int, ...]) -> list[int]:
    """Where each matrix starts, with the array broadcast over `stack`."""
    addresses = [array.ctypes.data]
    for axis, count in enumerate(stack, array.ndim - 2 - len(stack)):
        stride = array.strides[axis] if axis >= 0 and array.shape[axis] > 1 else 0
        addresses = [address + step * stride for address in addresses for step in range(count)]
    return addresses


@cache
def _routine(code: str) -> tuple[Callable[..., None], Any, Any]:
    """SciPy's gemm for a type, which releases the GIL, and pointers to one and zero."""
    from scipy.linalg import cython_blas

    name, real = _ROUTINES[code]
    capsule = cython_blas.__pyx_capi__[name]
    text, address = ctypes.c_char_p, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(text, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_in = ctypes.PYFUNCTYPE(address, ctypes.py_object, text)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    gemm = ctypes.CFUNCTYPE(None)(pointer_in(capsule, name_of(capsule)))
    return gemm, ctypes.byref(real(1)), ctypes.byref(real(0))
