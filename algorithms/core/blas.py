"""The matrix product that all heavy products go through.

OSGeo4W builds NumPy without BLAS, which makes `@` 20 to 100 times slower, while its SciPy has one.
scipy.linalg.blas would hold the GIL and copy strided rows, so SciPy's library is called through
the pointers that scipy.linalg.cython_blas publishes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_SMALL = 2**14  # multiplications; NumPy's own loop does them in the time that a call to BLAS takes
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
    product: np.ndarray = np.matmul(a, b, out) if NUMPY_HAS_BLAS else _through_scipy(a, b, out)
    return product


def _through_scipy(a: np.ndarray, b: np.ndarray, out: np.ndarray | None) -> Any:
    dtype = np.promote_types(a.dtype, b.dtype)
    if a.ndim == 1 or b.ndim == 1 or dtype.char not in _ROUTINES:
        return np.matmul(a, b, out)
    (rows, inner), cols = a.shape[-2:], b.shape[-1]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if a.ndim + b.ndim > 4 else ()
    shape = (*stack, rows, cols)
    fits = inner == b.shape[-2] and (out is None or (out.shape == shape and out.flags.writeable))
    if rows * inner * cols < _SMALL or not fits:
        return np.matmul(a, b, out)  # which also raises the errors
    if out is None:
        out = np.empty(shape, dtype)
    elif out.dtype != dtype or not _pitch(out):
        out[...] = _through_scipy(a, b, None)
        return out
    (a, a_form, a_pitch), (b, b_form, b_pitch) = _operand(a, dtype), _operand(b, dtype)
    gemm, one, zero = _routine(dtype.char)
    m, n, k, lda, ldb, ldc = map(ctypes.c_int, (cols, rows, inner, b_pitch, a_pitch, _pitch(out)))
    # Fortran sees each matrix transposed, so it is asked for b.T @ a.T.
    for left, right, result in zip(*(_addresses(array, stack) for array in (b, a, out))):
        gemm(b_form, a_form, m, n, k, one, left, lda, right, ldb, zero, result, ldc)
    return out


def _pitch(array: np.ndarray) -> int:
    """The items from one row to the next, or 0 if BLAS cannot walk the rows."""
    (rows, cols), (down, across), size = array.shape[-2:], array.strides[-2:], array.itemsize
    if (across != size and cols > 1) or not array.flags.aligned:
        return 0
    if rows == 1:
        return cols
    return down // size if cols * size <= down < 2**31 else 0


def _operand(array: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bytes, int]:
    """The array in a layout that BLAS reads, whether that is transposed, and its pitch."""
    array = array.astype(dtype, copy=False)
    if pitch := _pitch(array):
        return array, b"N", pitch
    if pitch := _pitch(array.swapaxes(-1, -2)):
        return array, b"T", pitch
    return array.copy(), b"N", array.shape[-1]


def _addresses(array: np.ndarray, stack: tuple[int, ...]) -> list[int]:
    """Where each matrix starts, with the array broadcast over `stack`."""
    addresses = [array.ctypes.data]
    for axis, count in enumerate(stack, array.ndim - 2 - len(stack)):
        stride = array.strides[axis] if axis >= 0 and array.shape[axis] > 1 else 0
        addresses = [address + step * stride for address in addresses for step in range(count)]
    return addresses


@cache
def _routine(code: str) -> tuple[Callable[..., None], Any, Any]:
    """SciPy's gemm for a type, which releases the GIL, with that type's one and zero."""
    from scipy.linalg import cython_blas

    name, real = _ROUTINES[code]
    capsule = cython_blas.__pyx_capi__[name]
    text, address = ctypes.c_char_p, ctypes.c_void_p
    name_of = ctypes.PYFUNCTYPE(text, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer_in = ctypes.PYFUNCTYPE(address, ctypes.py_object, text)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    size, factor = ctypes.POINTER(ctypes.c_int), ctypes.POINTER(real)
    matrix = (address, size)
    signature = ctypes.CFUNCTYPE(
        None, text, text, size, size, size, factor, *matrix, *matrix, factor, *matrix
    )
    return signature(pointer_in(capsule, name_of(capsule))), real(1), real(0)
