"""Handing freed memory back to the system."""

from __future__ import annotations

import ctypes
import sys


def release_freed_memory() -> None:
    """Trims the heap. glibc keeps what each thread has freed, so steps would add up their peaks."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
