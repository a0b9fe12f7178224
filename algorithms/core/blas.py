"""The matrix product that all heavy products go through.

OSGeo4W builds NumPy without BLAS, which makes `@` 20 to 100 times slower, while its SciPy has one.
scipy.linalg.blas would hold the GIL and copy strided rows, so SciPy's library is called through
the pointers that scipy.linalg.cython_blas publishes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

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
    """Multiplies as `np.matmul` does, at the speed of BLAS on every NumPy.

    Args:
        a: A vector, a matrix or a stack of matrices, with any strides.
        b: The right factor, of the same kinds.
        out: Takes the product. It must not overlap `a` or `b`.
    """
    if NUMPY_HAS_BLAS or not _is_heavy(a, b):
        return np.asarray(np.matmul(a, b, out))
    dtype = np.promote_types(a.dtype, b.dtype)
    if out is None:
        out = np.empty(_product_shape(a.shape, b.shape), dtype)
    multiply = _through_scipy(a, b, out)
    if not multiply:
        a, b = (x.astype(dtype, copy=False) for x in (a, b))
        a, b = (x if _Strides(*_layout(x)).form else x.copy() for x in (a, b))
        multiply = _through_scipy(a, b, out)
    if multiply:
        multiply()
    else:
        out[...] = matmul(a, b)
    return out


def prepared(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Callable[[], object]:
    """Prepares `matmul` for buffers that are refilled many times, checking them only once."""
    if NUMPY_HAS_BLAS or not _is_heavy(a, b):
        return partial(np.matmul, a, b, out)
    return _through_scipy(a, b, out) or partial(matmul, a, b, out)


def _is_heavy(a: np.ndarray, b: np.ndarray) -> bool:
    return (
        a.ndim > 1
        and b.ndim > 1
        and a.shape[-2] * a.shape[-1] * b.shape[-1] >= _SMALL
        and np.promote_types(a.dtype, b.dtype).char in _ROUTINES
    )


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])


class _Strides(NamedTuple):
    """How a stack of matrices lies in memory."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    aligned: bool

    @property
    def form(self) -> tuple[bytes, int] | None:
        """Whether BLAS reads it transposed, and the items from line to line; None if it cannot."""
        size = self.dtype.itemsize
        for letter, outer, inner in ((b"N", -2, -1), (b"T", -1, -2)):
            length = self.shape[inner]
            pitch = self.strides[outer] // size if self.shape[outer] > 1 else length
            is_dense = self.strides[inner] == size or length == 1
            if self.aligned and is_dense and length <= pitch < 2**31:
                return letter, pitch
        return None

    def offsets(self, stack: tuple[int, ...]) -> list[int]:
        """Gives the byte at which each matrix starts, broadcast over `stack`."""
        offsets = [0]
        for axis, count in enumerate(stack, len(self.shape) - 2 - len(stack)):
            stride = self.strides[axis] if axis >= 0 and self.shape[axis] > 1 else 0
            offsets = [offset + step * stride for offset in offsets for step in range(count)]
        return offsets


def _layout(array: np.ndarray) -> tuple[Any, ...]:
    """Gives the fields of a `_Strides` as a tuple, which is quicker to make."""
    return array.shape, array.strides, array.dtype, array.flags.aligned


def _through_scipy(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Callable[[], None] | None:
    """Prepares the product, or gives None if BLAS cannot read the arrays as they lie."""
    if not out.flags.writeable:
        raise ValueError("matmul: the output is read-only")
    multiply = _product_for(_layout(a), _layout(b), _layout(out))
    if multiply is None:
        return None
    return partial(multiply, a.ctypes.data, b.ctypes.data, out.ctypes.data, (a, b, out))


@lru_cache(maxsize=2048)
def _product_for(*layouts: tuple[Any, ...]) -> Callable[..., None] | None:
    """Builds the product as a function of three addresses. That is slow, and so is cached."""
    a, b, out = (_Strides(*fields) for fields in layouts)
    if a.shape[-1] != b.shape[-2] or out.shape != _product_shape(a.shape, b.shape):
        raise ValueError(f"matmul: mismatch of {a.shape} @ {b.shape} and its output {out.shape}")
    forms = [form for layout in (a, b, out) if (form := layout.form)]
    if len(forms) < 3 or forms[2][0] == b"T" or not a.dtype == b.dtype == out.dtype:
        return None
    gemm, one, zero = _routine(out.dtype.char)
    (a_form, b_form, _), pitches = zip(*forms)
    sizes = (*a.shape[-2:], b.shape[-1], *pitches)
    rows, inner, cols, lda, ldb, ldc = (ctypes.byref(ctypes.c_int(size)) for size in sizes)
    offsets = list(zip(*(layout.offsets(out.shape[:-2]) for layout in (a, b, out))))
    # Fortran sees each matrix transposed, so it is asked for b.T @ a.T.
    call, at = partial(gemm, b_form, a_form, cols, rows, inner, one), ctypes.c_void_p

    def multiply(left: int, right: int, result: int, _kept_alive: object) -> None:
        for i, j, k in offsets:
            call(at(right + j), ldb, at(left + i), lda, zero, at(result + k), ldc)

    return multiply


@cache
def _routine(code: str) -> tuple[Callable[..., None], Any, Any]:
    """Gives SciPy's gemm for a type, which releases the GIL, and pointers to one and zero."""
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
